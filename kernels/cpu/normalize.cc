#include "kernels/cpu/normalize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/normalize.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/ordered_sum-inl.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// Of x - center, or of its square. Short float sums add up in a double, so a long row loses
// nothing more than a short one.
template <bool kSquares>
HWY_INLINE float RowMean(const float* row, int64_t size, float center) {
  constexpr int64_t kBlock = 1024;
  const OrderedTag d;
  double total = 0;
  for (int64_t start = 0; start < size; start += kBlock) {
    total += OrderedSum(std::min(kBlock, size - start), [&](int64_t i, auto part) HWY_ATTR {
      const auto x = hn::Sub(part.Load(row + start + i), hn::Set(d, center));
      return kSquares ? hn::Mul(x, x) : x;
    });
  }
  return static_cast<float>(total / static_cast<double>(size));
}

void NormalizeRowRange(const RowNormalization& shape, const RowOperands& operands, int64_t begin,
                       int64_t end) {
  const hn::ScalableTag<float> d;
  const float* scale = operands.scale;
  const float* bias = operands.bias;
  for (int64_t row = begin; row < end; ++row) {
    const float* input = operands.input + row * shape.size;
    float* output = operands.output + row * shape.size;
    const float mean = shape.centers ? RowMean<false>(input, shape.size, 0) : 0;
    const float inverse = 1 / std::sqrt(RowMean<true>(input, shape.size, mean) + shape.epsilon);
    ForEachPart(d, shape.size, [&](int64_t i, auto part) HWY_ATTR {
      auto value = hn::Mul(hn::Sub(part.Load(input + i), hn::Set(d, mean)), hn::Set(d, inverse));
      if (scale != nullptr) value = hn::Mul(value, part.Load(scale + i));
      if (bias != nullptr) value = hn::Add(value, part.Load(bias + i));
      part.Store(value, output + i);
    });
    if (operands.means != nullptr) operands.means[row] = mean;
    if (operands.inverse_deviations != nullptr) operands.inverse_deviations[row] = inverse;
  }
}

// Rows [begin, end) of a [rows, channels] tensor.
void NormalizeInnermostChannels(const float* input, int64_t channels, const ChannelAffine& affine,
                                float* output, int64_t begin, int64_t end) {
  const auto [center, factor, bias] = affine;
  for (int64_t row = begin * channels; row < end * channels; row += channels) {
    ForEachPart(hn::ScalableTag<float>(), channels, [&](int64_t i, auto part) HWY_ATTR {
      const auto centered = hn::Sub(part.Load(input + row + i), part.Load(center + i));
      part.Store(hn::MulAdd(centered, part.Load(factor + i), part.Load(bias + i)),
                 output + row + i);
    });
  }
}

void NormalizePlane(const float* input, int64_t count, float center, float factor, float bias,
                    float* output) {
  const hn::ScalableTag<float> d;
  ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
    const auto centered = hn::Sub(part.Load(input + i), hn::Set(d, center));
    part.Store(hn::MulAdd(centered, hn::Set(d, factor), hn::Set(d, bias)), output + i);
  });
}

// Per channel, the sum of x, or with `center` that of (x - center)². `partial` is working memory.
void SumChannels(const GroupNormalization& shape, const float* input, const float* center,
                 float* partial, double* totals) {
  constexpr int64_t kBlock = 64;
  const hn::ScalableTag<float> d;
  std::fill_n(totals, shape.channels, 0);
  for (int64_t start = 0; start < shape.positions; start += kBlock) {
    ForEachPart(d, shape.channels, [&](int64_t channel, auto part) HWY_ATTR {
      const auto mean = center != nullptr ? part.Load(center + channel) : hn::Zero(d);
      auto sum = hn::Zero(d);
      for (int64_t row = start; row < std::min(start + kBlock, shape.positions); ++row) {
        const auto x = hn::Sub(part.Load(input + row * shape.channels + channel), mean);
        sum = center != nullptr ? hn::MulAdd(x, x, sum) : hn::Add(x, sum);
      }
      part.Store(sum, partial + channel);
    });
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      totals[channel] += partial[channel];
    }
  }
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(NormalizeRowRange);
HWY_EXPORT(NormalizeInnermostChannels);
HWY_EXPORT(NormalizePlane);
HWY_EXPORT(SumChannels);

constexpr int64_t kNormalizedPerThread = 16384;

// Gives each channel the mean of its group.
void AverageGroups(const GroupNormalization& shape, const double* totals, float* means) {
  const int64_t size = shape.channels / shape.groups;
  for (int64_t first = 0; first < shape.channels; first += size) {
    const double total = std::accumulate(totals + first, totals + first + size, 0.0);
    std::fill_n(means + first, size, total / static_cast<double>(size * shape.positions));
  }
}

}  // namespace

void NormalizeRows(const RowNormalization& shape, const RowOperands& operands) {
  ParallelFor(shape.rows, kNormalizedPerThread / shape.size, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(NormalizeRowRange)(shape, operands, begin, end);
  });
}

void NormalizeChannels(const float* input, int64_t outer, int64_t channels, int64_t inner,
                       const ChannelAffine& affine, float* output) {
  if (inner == 1) {
    ParallelFor(outer, kNormalizedPerThread / channels, [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(NormalizeInnermostChannels)(input, channels, affine, output, begin, end);
    });
    return;
  }
  ParallelFor(outer * channels, kNormalizedPerThread / inner, [&](int64_t plane, int64_t end) {
    for (; plane < end; ++plane) {
      const int64_t c = plane % channels;
      HWY_DYNAMIC_DISPATCH(NormalizePlane)(input + plane * inner, inner, affine.center[c],
                                           affine.factor[c], affine.bias[c],
                                           output + plane * inner);
    }
  });
}

void NormalizeGroups(const GroupNormalization& shape, const float* input, const float* scale,
                     const float* bias, float* output, void* scratch) {
  auto* totals = static_cast<double*>(scratch);
  auto* partial = reinterpret_cast<float*>(totals + shape.channels);
  float* center = partial + shape.channels;
  float* factor = center + shape.channels;
  float* offset = factor + shape.channels;
  HWY_DYNAMIC_DISPATCH(SumChannels)(shape, input, nullptr, partial, totals);
  AverageGroups(shape, totals, center);
  HWY_DYNAMIC_DISPATCH(SumChannels)(shape, input, center, partial, totals);
  AverageGroups(shape, totals, factor);
  for (int64_t c = 0; c < shape.channels; ++c) {
    factor[c] = scale[c / shape.channels_per_parameter] / std::sqrt(factor[c] + shape.epsilon);
    offset[c] = bias[c / shape.channels_per_parameter];
  }
  NormalizeChannels(input, shape.positions, shape.channels, 1, {center, factor, offset}, output);
}

}  // namespace octavo::cpu
#endif
