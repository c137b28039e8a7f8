#include "kernels/window_runs.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace octavo {
namespace {

// How many of an output's taps lie before input position `limit`.
int64_t TapsBefore(const WindowAxis& axis, int64_t output, int64_t limit) {
  const int64_t distance = limit + axis.pad_before - output * axis.stride;
  return distance <= 0 ? 0 : std::min(CeilDiv(distance, axis.dilation), axis.kernel);
}

// The first output that has fewer than `taps` of them.
int64_t FirstWithFewer(const WindowAxis& axis, int64_t taps, int64_t limit) {
  if (taps == 0) return axis.output;
  return std::min(CeilDiv(limit + axis.pad_before - (taps - 1) * axis.dilation, axis.stride),
                  axis.output);
}

int64_t Modulo(int64_t value, int64_t modulus) { return (value % modulus + modulus) % modulus; }

// What `value` times is 1 modulo `modulus`, by Euclid's algorithm. The two have no common factor.
int64_t InverseModulo(int64_t value, int64_t modulus) {
  int64_t inverse = 1;
  for (int64_t next_value = modulus, next_inverse = 0; next_value != 0;) {
    const int64_t quotient = value / next_value;
    value = std::exchange(next_value, value - quotient * next_value);
    inverse = std::exchange(next_inverse, inverse - quotient * next_inverse);
  }
  return Modulo(inverse, modulus);
}

}  // namespace

bool ForEachRun(const WindowAxis& axis, int64_t least, RunVisitor visit) {
  for (int64_t output = 0, end = 0; output < axis.output; output = end) {
    int64_t first_tap = TapsBefore(axis, output, 0);
    const int64_t end_tap = TapsBefore(axis, output, axis.input);
    end = std::min(FirstWithFewer(axis, first_tap, 0), FirstWithFewer(axis, end_tap, axis.input));
    if (end - output < least) {
      end = std::min(output + least, axis.output);
      first_tap = TapsBefore(axis, end - 1, 0);
    }
    WindowRun run{.output = output, .outputs = end - output};
    if (first_tap < end_tap) {
      run.tap = first_tap;
      run.taps = end_tap - first_tap;
      run.input = output * axis.stride + first_tap * axis.dilation - axis.pad_before;
      // A step that is never taken stays 0, since it may be too large to multiply by another.
      if (run.outputs > 1) run.input_per_output = axis.stride;
      if (run.taps > 1) run.input_per_tap = axis.dilation;
    }
    if (!visit(run)) return false;
  }
  return true;
}

// The outputs of one phase of the stride are a convolution, with stride 1, of the input and every
// few taps in reverse.
bool ForEachTransposedRun(const WindowAxis& axis, RunVisitor visit) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / common;
  const int64_t inverse = InverseModulo(axis.dilation / common, tap_step);
  for (int64_t phase = 0; phase < std::min(axis.stride, axis.output); ++phase) {
    // A tap takes part if its multiple of the dilation equals `position`, modulo the stride.
    const int64_t position = phase + axis.pad_before;
    const int64_t first_tap = Modulo(position / common, tap_step) * inverse % tap_step;
    const bool has_taps = position % common == 0 && first_tap < axis.kernel;
    const int64_t taps = has_taps ? CeilDiv(axis.kernel - first_tap, tap_step) : 0;
    const int64_t last_tap = first_tap + (taps - 1) * tap_step;
    const WindowAxis forward{.input = axis.input,
                             .kernel = taps,
                             .dilation = axis.dilation / common,
                             .pad_before = (last_tap * axis.dilation - position) / axis.stride,
                             .output = CeilDiv(axis.output - phase, axis.stride)};
    const bool goes_on = ForEachRun(forward, 1, [&](WindowRun run) {
      run.output = phase + run.output * axis.stride;
      run.output_step = run.outputs > 1 ? axis.stride : 0;
      run.tap = run.taps > 0 ? last_tap - run.tap * tap_step : 0;
      run.tap_step = run.taps > 1 ? -tap_step : 0;
      return visit(run);
    });
    if (!goes_on) return false;
  }
  return true;
}

}  // namespace octavo
