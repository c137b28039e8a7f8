#include "kernels/cpu/reduce.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/ordered_sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

// Summing in runs this long keeps rounding errors small, and lets the runs overlap in time.
constexpr int64_t kRun = 32;

template <Reduction kReduction>
struct Reducer {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();
  static constexpr float kNeutral = kReduction == Reduction::kMax   ? -kInfinity
                                    : kReduction == Reduction::kMin ? kInfinity
                                                                    : 0.0f;

  template <typename V>
  static HWY_INLINE V Merge(V a, V b) {
    if constexpr (kReduction == Reduction::kMax) {
      return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
    } else if constexpr (kReduction == Reduction::kMin) {
      return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
    } else {
      return hn::Add(a, b);
    }
  }

  // Of `count` vectors, `stride` floats apart.
  template <typename D>
  static HWY_INLINE hn::Vec<D> Run(D d, const float* input, int64_t stride, int64_t count) {
    auto result = hn::Set(d, kNeutral);
    for (int64_t i = 0; i < count; ++i) {
      const auto x = hn::LoadU(d, input + i * stride);
      result = Merge(result, kReduction == Reduction::kSumOfSquares ? hn::Mul(x, x) : x);
    }
    return result;
  }

  // Term i goes to partial result i % kPartialSums, so the vector width changes no rounding.
  static HWY_INLINE void AlongRow(const float* input, int64_t count, float* output) {
    const OrderedTag d;
    constexpr int64_t kLanes = hn::MaxLanes(d);
    const hn::CappedTag<float, 1> lane;
    const int64_t blocks = count / kPartialSums;
    auto result = Merge(hn::Set(lane, *output),
                        Run(lane, input + blocks * kPartialSums, 1, count % kPartialSums));
    if (blocks > 0) {
      hn::Vec<OrderedTag> totals[kPartialSums / kLanes];
      for (auto& total : totals) total = hn::Set(d, kNeutral);
      for (int64_t block = 0; block < blocks; block += kRun) {
        const float* first = input + block * kPartialSums;
        for (auto& total : totals) {
          total = Merge(total, Run(d, first, kPartialSums, std::min(kRun, blocks - block)));
          first += kLanes;
        }
      }
      for (int64_t half = std::ssize(totals) / 2; half > 0; half /= 2) {
        for (int64_t i = 0; i < half; ++i) totals[i] = Merge(totals[i], totals[i + half]);
      }
      for (int64_t half = kLanes / 2; half > 0; half /= 2) {
        totals[0] = Merge(totals[0], hn::SlideDownLanes(d, totals[0], half));
      }
      result = Merge(result, hn::Set(lane, hn::GetLane(totals[0])));
    }
    *output = hn::GetLane(result);
  }

  static HWY_INLINE void AcrossRows(const float* input, int64_t rows, int64_t columns,
                                    float* output) {
    const Floats floats;
    const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
    for (int64_t row = 0; row < rows; row += kRun) {
      const auto merge = [&](auto d, int64_t column) HWY_ATTR {
        const auto run =
            Run(d, input + row * columns + column, columns, std::min(kRun, rows - row));
        hn::StoreU(Merge(hn::LoadU(d, output + column), run), d, output + column);
      };
      int64_t column = 0;
      for (; column + lanes <= columns; column += lanes) merge(floats, column);
      for (; column < columns; ++column) merge(hn::CappedTag<float, 1>(), column);
    }
  }

  // Reduced and kept axes alternate in a loop, so either the rows or the columns are reduced.
  static void Apply(const StridedLoop::Block& block, const float* input, float* output) {
    input += block.dense;
    if (block.column_strides[0] == 1) {
      return AcrossRows(input, block.rows, block.columns, output + block.offsets[0]);
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      AlongRow(input + row * block.columns, block.columns, output + block.Offset(0, row));
    }
  }
};

void ReduceBlock(Reduction reduction, const StridedLoop::Block& block, const float* input,
                 float* output) {
  switch (reduction) {
    case Reduction::kSum:
      return Reducer<Reduction::kSum>::Apply(block, input, output);
    case Reduction::kSumOfSquares:
      return Reducer<Reduction::kSumOfSquares>::Apply(block, input, output);
    case Reduction::kMax:
      return Reducer<Reduction::kMax>::Apply(block, input, output);
    case Reduction::kMin:
      return Reducer<Reduction::kMin>::Apply(block, input, output);
  }
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(ReduceBlock);

void ReduceFloats(Reduction reduction, const StridedLoop& loop, const float* input, float* output) {
  loop.ForEach([&](const StridedLoop::Block& block) {
    HWY_DYNAMIC_DISPATCH(ReduceBlock)(reduction, block, input, output);
  });
}

}  // namespace octavo::cpu
#endif
