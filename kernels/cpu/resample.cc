#include "kernels/cpu/resample.h"

#include <algorithm>
#include <cstring>

#include "kernels/parallel.h"
#include "kernels/stop_pacer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resample.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// Lines [begin, end) of the output, counted over its outer and middle axes.
void WeighLines(const ResamplePass& pass, const float* input, float* output, int64_t begin,
                int64_t end) {
  const hn::ScalableTag<float> d;
  const int64_t taps = pass.table.taps;
  const int64_t inner = pass.inner;
  const int64_t outputs = pass.outputs();
  for (int64_t line = begin; line < end; ++line) {
    const float* plane = input + line / outputs * pass.size * inner;
    const int64_t* sources = &pass.table.sources[line % outputs * taps];
    const float* weights = &pass.table.weights[line % outputs * taps];
    if (inner == 1) {
      float sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) sum += plane[sources[tap]] * weights[tap];
      output[line] = sum;
      continue;
    }
    ForEachPart(d, inner, [&](int64_t i, auto part) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const auto value = part.Load(plane + sources[tap] * inner + i);
        sum = hn::Add(sum, hn::Mul(value, hn::Set(d, weights[tap])));
      }
      part.Store(sum, output + line * inner + i);
    });
  }
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(WeighLines);

constexpr int64_t kResampledPerThread = 32768;

// `bytes` is a number, or a constant that turns each copy into one move.
void CopyLines(const ResamplePass& pass, auto bytes, const std::byte* input, std::byte* output) {
  const int64_t outputs = pass.outputs();
  const auto copy = [&](int64_t line, int64_t end) {
    const std::byte* plane = input + line / outputs * pass.size * bytes;
    for (int64_t position = line % outputs; line < end; ++line) {
      std::memcpy(output + line * bytes, plane + pass.table.sources[position] * bytes, bytes);
      if (++position < outputs) continue;
      position = 0;
      plane += pass.size * bytes;
    }
  };
  ParallelFor(pass.outer * outputs, kResampledPerThread / pass.inner, copy);
}

}  // namespace

void ResampleNearest(const ResamplePass& pass, size_t element_size, const void* input,
                     void* output) {
  const auto* from = static_cast<const std::byte*>(input);
  auto* to = static_cast<std::byte*>(output);
  const size_t bytes = pass.inner * element_size;
  if (bytes == 1) return CopyLines(pass, std::integral_constant<size_t, 1>(), from, to);
  if (bytes == 4) return CopyLines(pass, std::integral_constant<size_t, 4>(), from, to);
  CopyLines(pass, bytes, from, to);
}

void ResampleWeighted(const ResamplePass& pass, const float* input, float* output,
                      const Stop* stop) {
  const int64_t work = pass.table.taps * pass.inner;
  const int64_t band = std::max<int64_t>(kResampledPerThread / work, 1);
  ParallelFor(pass.outer * pass.outputs(), kResampledPerThread / pass.inner,
              [&](int64_t begin, int64_t end) {
                StopPacer pacer(stop);
                for (int64_t line = begin; line < end && pacer.Allows(band * work); line += band) {
                  HWY_DYNAMIC_DISPATCH(WeighLines)(pass, input, output, line,
                                                   std::min(line + band, end));
                }
              });
}

}  // namespace octavo::cpu
#endif
