#include "kernels/cpu/quantize_by_range.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantize_by_range.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/bytes-inl.h"
#include "kernels/cpu/ordered_sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

// Its reciprocal, and its product with another, are ordinary floats.
constexpr float kLeastScale = 1e-18F;
// A row with no large values gets coarser steps than it could, up to twice, since without VNNI
// values far from the zero point end a run in int16. The error comes from the other rows anyway.
constexpr float kMostTypicalSteps = 12;

Quantization ChooseRowFormat(const float* row, int64_t size) {
  const OrderedTag d;
  auto lows = hn::Zero(d);
  auto highs = hn::Zero(d);
  const float squares = OrderedSum(size, [&](int64_t i, auto part) HWY_ATTR {
    const auto x = part.Load(row + i);
    lows = hn::Min(lows, x);
    highs = hn::Max(highs, x);
    return hn::Mul(x, x);
  });
  const float low = hn::ReduceMin(d, lows);
  const float covering = std::max(hn::ReduceMax(d, highs) / 255 - low / 255, kLeastScale);
  if (std::isnan(squares) || std::isinf(covering)) {
    return {.scale = std::numeric_limits<float>::quiet_NaN()};
  }
  const float spread = std::sqrt(squares / static_cast<float>(size)) / kMostTypicalSteps;
  const float scale = std::clamp(spread, covering, 2 * covering);
  // As near the middle as leaves room for both ends.
  const float lowest = -low / scale;
  const float highest = lowest + 255 * (1 - covering / scale);
  return {.scale = scale,
          .zero_point = static_cast<int32_t>(std::nearbyint(std::clamp(128.0F, lowest, highest)))};
}

void QuantizeRowRange(const float* input, int64_t size, const QuantizedRows& output, int64_t begin,
                      int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const float* from = input + row * size;
    const Quantization format = ChooseRowFormat(from, size);
    output.scales[row] = format.scale;
    output.zero_points[row] = static_cast<uint8_t>(format.zero_point);
    const Reals inverse = Splat(1 / format.scale);
    WriteSteps(from, size, format, output.values + row * size,
               [&](Reals x) HWY_ATTR { return hn::Mul(x, inverse); });
  }
}

// Calls visit(index of the element, its channel), in loops that the compiler can vectorize.
template <typename Visit>
HWY_INLINE void ForEachWeight(const ChannelSplit shape, const Visit& visit) {
  for (int64_t line = 0; line < shape.outer * shape.channels; line += shape.channels) {
    if (shape.inner == 1) {
      for (int64_t c = 0; c < shape.channels; ++c) visit(line + c, c);
      continue;
    }
    for (int64_t c = 0; c < shape.channels; ++c) {
      for (int64_t i = 0; i < shape.inner; ++i) visit((line + c) * shape.inner + i, c);
    }
  }
}

bool QuantizeEachChannel(const float* HWY_RESTRICT input, const ChannelSplit& shape,
                         int8_t* HWY_RESTRICT output, float* HWY_RESTRICT scales) {
  // As bits, where NaN is the greatest.
  std::vector<int32_t> magnitudes(shape.channels);
  int32_t* HWY_RESTRICT largest = magnitudes.data();
  ForEachWeight(shape, [=](int64_t i, int64_t c) HWY_ATTR {
    largest[c] = std::max(largest[c], std::bit_cast<int32_t>(input[i]) & INT32_MAX);
  });
  for (int64_t c = 0; c < shape.channels; ++c) {
    const auto magnitude = std::bit_cast<float>(largest[c]);
    if (!std::isfinite(magnitude)) return false;
    scales[c] = std::max(magnitude / 127, kLeastScale);
  }
  ForEachWeight(shape, [=](int64_t i, int64_t c) HWY_ATTR {
    output[i] = static_cast<int8_t>(std::bit_cast<int32_t>(input[i] / scales[c] + kRounder));
  });
  return true;
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(QuantizeRowRange);
HWY_EXPORT(QuantizeEachChannel);

void QuantizeRows(const float* input, int64_t rows, int64_t size, const QuantizedRows& output) {
  constexpr int64_t kElementsPerSlice = 1 << 14;
  ParallelFor(rows, kElementsPerSlice / (size + 1), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(QuantizeRowRange)(input, size, output, begin, end);
  });
}

bool QuantizeChannels(const float* input, const ChannelSplit& shape, int8_t* output,
                      float* scales) {
  return HWY_DYNAMIC_DISPATCH(QuantizeEachChannel)(input, shape, output, scales);
}

}  // namespace octavo::cpu
#endif
