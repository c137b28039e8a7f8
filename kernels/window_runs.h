// Cuts an axis of a convolution into runs of outputs that use the same taps. A kernel can then
// leave out the padding, and the gaps of a transposed convolution, with no test in its loops.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/window.h"

namespace octavo {

// For i below `outputs` and j below `taps`, output `output + i * output_step` takes tap
// `tap + j * tap_step` of input `input + i * input_per_output + j * input_per_tap`.
struct WindowRun {
  int64_t output = 0;
  int64_t outputs = 0;
  int64_t output_step = 1;
  int64_t tap = 0;
  int64_t taps = 0;
  int64_t tap_step = 1;
  int64_t input = 0;
  int64_t input_per_output = 0;
  int64_t input_per_tap = 0;
};

// Returns false to end the walk, which then does too.
using RunVisitor = absl::FunctionRef<bool(const WindowRun&)>;

// Covers each output once. Runs of fewer than `least` outputs are joined, and then reach up to
// (least - 1) * stride positions past either end of the input.
bool ForEachRun(const WindowAxis& axis, int64_t least, RunVisitor visit);

// `input` and `output` are the transposed convolution's own: input i adds to the outputs
// i * stride + tap * dilation - pad_before.
bool ForEachTransposedRun(const WindowAxis& axis, RunVisitor visit);

}  // namespace octavo
