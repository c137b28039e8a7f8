#include "kernels/cpu/arithmetic.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/arithmetic.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <bool kRepeats, typename D>
HWY_INLINE hn::Vec<D> ReadOperand(D d, const float* row, int64_t column) {
  return kRepeats ? hn::Set(d, *row) : hn::LoadU(d, row + column);
}

// `block` has at least one vector of columns. The output overlaps no input, so a row's last vector
// can cover elements that the one before it has written.
template <bool kLeftRepeats, bool kRightRepeats, typename D, typename Function>
HWY_INLINE void CombineRows(D d, StridedLoop::Block block, const float* HWY_RESTRICT left,
                            const float* HWY_RESTRICT right, float* HWY_RESTRICT output,
                            Function function) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t last = block.columns - lanes;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* a = left + block.Offset(0, row);
    const float* b = right + block.Offset(1, row);
    float* out = output + block.dense + row * block.columns;
    const auto combine = [&](int64_t i) HWY_ATTR {
      hn::StoreU(function(ReadOperand<kLeftRepeats>(d, a, i), ReadOperand<kRightRepeats>(d, b, i)),
                 d, out + i);
    };
    for (int64_t i = 0; i < last; i += lanes) combine(i);
    combine(last);
  }
}

template <typename Function>
HWY_INLINE void CombineWith(const StridedLoop::Block& block, const float* left, const float* right,
                            float* output, Function function) {
  const hn::ScalableTag<float> d;
  if (block.columns < static_cast<int64_t>(hn::Lanes(d))) {
    const hn::CappedTag<float, 1> lane;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t i = 0; i < block.columns; ++i) {
        const auto a = hn::Set(lane, left[block.Offset(0, row, i)]);
        const auto b = hn::Set(lane, right[block.Offset(1, row, i)]);
        output[block.dense + row * block.columns + i] = hn::GetLane(function(a, b));
      }
    }
  } else if (block.column_strides[0] == 0) {
    CombineRows<true, false>(d, block, left, right, output, function);
  } else if (block.column_strides[1] == 0) {
    CombineRows<false, true>(d, block, left, right, output, function);
  } else {
    CombineRows<false, false>(d, block, left, right, output, function);
  }
}

void CombineBlock(Arithmetic function, const StridedLoop::Block& block, const float* left,
                  const float* right, float* output) {
  const auto combine = [&](auto body) HWY_ATTR { CombineWith(block, left, right, output, body); };
  switch (function) {
    case Arithmetic::kAdd:
      return combine([](auto a, auto b) HWY_ATTR { return hn::Add(a, b); });
    case Arithmetic::kSub:
      return combine([](auto a, auto b) HWY_ATTR { return hn::Sub(a, b); });
    case Arithmetic::kMul:
      return combine([](auto a, auto b) HWY_ATTR { return hn::Mul(a, b); });
    case Arithmetic::kDiv:
      return combine([](auto a, auto b) HWY_ATTR { return hn::Div(a, b); });
    case Arithmetic::kMax:
      return combine([](auto a, auto b) HWY_ATTR {
        return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
      });
    case Arithmetic::kMin:
      return combine([](auto a, auto b) HWY_ATTR {
        return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
      });
    case Arithmetic::kPRelu:
      return combine([](auto a, auto b) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(a, hn::Zero(hn::DFromV<decltype(a)>())), hn::Mul(a, b), a);
      });
  }
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(CombineBlock);

constexpr int64_t kNarrowColumns = 16;
constexpr int64_t kRowsJoined = 32;

// Many narrow dense rows against one that repeats, as when an RGB image loses its mean.
bool RepeatsNarrowRow(const StridedLoop::Block& block) {
  return block.columns < kNarrowColumns && block.rows >= 4 * kRowsJoined &&
         block.column_strides[0] == 1 && block.row_strides[0] == block.columns &&
         block.column_strides[1] == 1 && block.row_strides[1] == 0;
}

}  // namespace

void CombineFloats(Arithmetic function, const StridedLoop& loop, const float* left,
                   const float* right, float* output) {
  loop.ParallelForEach([&](StridedLoop::Block block) {
    if (RepeatsNarrowRow(block)) {
      std::array<float, kNarrowColumns * kRowsJoined> repeated;
      for (int64_t row = 0; row < kRowsJoined; ++row) {
        std::copy_n(right + block.offsets[1], block.columns, &repeated[row * block.columns]);
      }
      StridedLoop::Block joined = block;
      joined.rows = block.rows / kRowsJoined;
      joined.columns = joined.row_strides[0] = block.columns * kRowsJoined;
      joined.offsets[1] = 0;
      HWY_DYNAMIC_DISPATCH(CombineBlock)(function, joined, left, repeated.data(), output);
      block.dense += joined.rows * joined.columns;
      block.offsets[0] += joined.rows * joined.columns;
      block.rows %= kRowsJoined;
    }
    HWY_DYNAMIC_DISPATCH(CombineBlock)(function, block, left, right, output);
  });
}

}  // namespace octavo::cpu
#endif
