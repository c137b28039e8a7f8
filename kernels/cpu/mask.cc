#include "kernels/cpu/mask.h"

#include "kernels/cpu/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/mask.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename D>
HWY_INLINE hn::Vec<D> Read(D d, const hn::TFromD<D>* data, const StridedLoop::Block& block,
                           size_t operand, int64_t row, int64_t column) {
  data += block.Offset(operand, row);
  return block.column_strides[operand] == 0 ? hn::Set(d, *data) : hn::LoadU(d, data + column);
}

// Calls body(d, row, column) on whole vectors of floats, and then on single lanes.
template <typename Body>
HWY_INLINE void ForEachVector(const StridedLoop::Block& block, Body body) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t row = 0; row < block.rows; ++row) {
    int64_t column = 0;
    for (; column + lanes <= block.columns; column += lanes) body(d, row, column);
    for (; column < block.columns; ++column) body(hn::CappedTag<float, 1>(), row, column);
  }
}

template <typename V>
HWY_INLINE auto Compare(Comparison comparison, V a, V b) {
  if (comparison == Comparison::kEqual) return hn::Eq(a, b);
  if (comparison == Comparison::kNotEqual) return hn::Not(hn::Eq(a, b));
  if (comparison == Comparison::kLess) return hn::Lt(a, b);
  if (comparison == Comparison::kLessOrEqual) return hn::Le(a, b);
  return comparison == Comparison::kGreater ? hn::Gt(a, b) : hn::Ge(a, b);
}

// Blocks come by value, so that the compiler knows that no store changes them.
void CompareBlock(Comparison comparison, StridedLoop::Block block, const float* left,
                  const float* right, uint8_t* output) {
  ForEachVector(block, [&]<typename D>(D d, int64_t row, int64_t column) HWY_ATTR {
    const hn::RebindToSigned<D> ints;
    const hn::Rebind<uint8_t, D> bytes;
    const auto mask = Compare(comparison, Read(d, left, block, 0, row, column),
                              Read(d, right, block, 1, row, column));
    const auto ones = hn::IfThenElseZero(hn::RebindMask(ints, mask), hn::Set(ints, 1));
    hn::StoreU(hn::DemoteTo(bytes, ones), bytes,
               output + block.dense + row * block.columns + column);
  });
}

void SelectBlock(StridedLoop::Block block, const uint8_t* condition, const float* if_true,
                 const float* if_false, float* output) {
  ForEachVector(block, [&]<typename D>(D d, int64_t row, int64_t column) HWY_ATTR {
    const hn::RebindToSigned<D> ints;
    const auto flags = Read(hn::Rebind<uint8_t, D>(), condition, block, 0, row, column);
    const auto mask = hn::RebindMask(d, hn::Gt(hn::PromoteTo(ints, flags), hn::Zero(ints)));
    const auto chosen = hn::IfThenElse(mask, Read(d, if_true, block, 1, row, column),
                                       Read(d, if_false, block, 2, row, column));
    hn::StoreU(chosen, d, output + block.dense + row * block.columns + column);
  });
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(CompareBlock);
HWY_EXPORT(SelectBlock);

void CompareFloats(Comparison comparison, const StridedLoop& loop, const float* left,
                   const float* right, bool* output) {
  loop.ParallelForEach([&](const StridedLoop::Block& block) {
    HWY_DYNAMIC_DISPATCH(CompareBlock)(comparison, block, left, right,
                                       reinterpret_cast<uint8_t*>(output));
  });
}

void Select(const StridedLoop& loop, int64_t element_size, const bool* condition,
            const std::byte* if_true, const std::byte* if_false, std::byte* output) {
  loop.ParallelForEach([&](const StridedLoop::Block& block) {
    if (element_size == sizeof(float)) {
      return HWY_DYNAMIC_DISPATCH(SelectBlock)(block, reinterpret_cast<const uint8_t*>(condition),
                                               reinterpret_cast<const float*>(if_true),
                                               reinterpret_cast<const float*>(if_false),
                                               reinterpret_cast<float*>(output));
    }
    std::byte* target = output + block.dense * element_size;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column, target += element_size) {
        const std::byte* source = condition[block.Offset(0, row, column)]
                                      ? if_true + block.Offset(1, row, column) * element_size
                                      : if_false + block.Offset(2, row, column) * element_size;
        CopyBytes(source, target, element_size);
      }
    }
  });
}

}  // namespace octavo::cpu
#endif
