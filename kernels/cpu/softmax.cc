#include "kernels/cpu/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/broadcast_index.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/ordered_sum-inl.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// One contiguous row.
void SoftmaxRow(const float* input, int64_t size, float scale, const float* mask, bool log,
                float* output) {
  const OrderedTag d;
  const auto lowest = hn::Set(d, -std::numeric_limits<float>::infinity());
  const auto logits = [&](int64_t i, auto part) HWY_ATTR {
    const auto scaled = hn::Mul(part.Load(input + i), hn::Set(d, scale));
    return part.Pad(mask != nullptr ? hn::Add(scaled, part.Load(mask + i)) : scaled, lowest);
  };

  auto most = lowest;
  ForEachPart(d, size,
              [&](int64_t i, auto part) HWY_ATTR { most = hn::Max(most, logits(i, part)); });
  most = hn::MaxOfLanes(d, most);

  const float sum = OrderedSum(size, [&](int64_t i, auto part) HWY_ATTR {
    const auto power = Exp(d, hn::Sub(logits(i, part), most));
    part.Store(power, output + i);
    return power;
  });

  if (log) {
    const auto log_sum = hn::Set(d, std::log(sum));
    ForEachPart(d, size, [&](int64_t i, auto part) HWY_ATTR {
      part.Store(hn::Sub(hn::Sub(logits(i, part), most), log_sum), output + i);
    });
  } else {
    const auto inverse = hn::Set(d, 1 / sum);
    ForEachPart(d, size, [&](int64_t i, auto part) HWY_ATTR {
      part.Store(hn::Mul(part.Load(output + i), inverse), output + i);
    });
  }
}

// `columns` neighbouring columns of one [size, inner] plane, a lane each.
void SoftmaxColumns(const SoftmaxShape& shape, const float* input, int64_t columns, float* output) {
  const hn::ScalableTag<float> d;
  const int64_t end = shape.size * shape.inner;
  ForEachPart(d, columns, [&](int64_t column, auto part) HWY_ATTR {
    auto most = part.Load(input + column);
    for (int64_t i = column; i < end; i += shape.inner) most = hn::Max(most, part.Load(input + i));

    auto sums = hn::Zero(d);
    for (int64_t i = column; i < end; i += shape.inner) {
      const auto shifted = hn::Sub(part.Load(input + i), most);
      const auto power = Exp(d, shifted);
      part.Store(shape.log ? shifted : power, output + i);
      sums = hn::Add(sums, power);
    }

    if (shape.log) {
      HWY_ALIGN float lanes[hn::MaxLanes(d)];
      hn::Store(sums, d, lanes);
      for (float& lane : lanes) lane = std::log(lane);
      sums = hn::Load(d, lanes);
    }
    for (int64_t i = column; i < end; i += shape.inner) {
      const auto value = part.Load(output + i);
      part.Store(shape.log ? hn::Sub(value, sums) : hn::Div(value, sums), output + i);
    }
  });
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(SoftmaxRow);
HWY_EXPORT(SoftmaxColumns);

constexpr int64_t kSoftmaxPerThread = 8192;

}  // namespace

void Softmax(const SoftmaxShape& shape, const float* input, float* output) {
  const int64_t grain = kSoftmaxPerThread / shape.size;
  ParallelFor(shape.outer * shape.inner, grain, [&](int64_t line, int64_t end) {
    while (line < end) {
      const int64_t column = line % shape.inner;
      const int64_t columns = std::min(shape.inner - column, end - line);
      const int64_t first = (line - column) * shape.size + column;
      if (shape.inner == 1) {
        HWY_DYNAMIC_DISPATCH(SoftmaxRow)(input + first, shape.size, 1, nullptr, shape.log,
                                         output + first);
      } else {
        HWY_DYNAMIC_DISPATCH(SoftmaxColumns)(shape, input + first, columns, output + first);
      }
      line += columns;
    }
  });
}

void MaskedSoftmax(const Shape& shape, const float* input, float scale, const Shape& mask_shape,
                   const float* mask, float* output) {
  const int64_t size = shape.back();
  ParallelFor(ElementCount(shape) / size, kSoftmaxPerThread / size, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      const float* mask_row =
          mask != nullptr ? mask + BroadcastIndex(mask_shape, shape, row * size) : nullptr;
      HWY_DYNAMIC_DISPATCH(SoftmaxRow)(input + row * size, size, scale, mask_row, false,
                                       output + row * size);
    }
  });
}

}  // namespace octavo::cpu
#endif
