// What the loops over Acc16Weights share.

#if defined(OCTAVO_KERNELS_PRODUCT_ACC16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_PRODUCT_ACC16_INL_H
#undef OCTAVO_KERNELS_PRODUCT_ACC16_INL_H
#else
#define OCTAVO_KERNELS_PRODUCT_ACC16_INL_H
#endif

#include <cstdint>
#include <cstring>

#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {

using QuadInputTag = hn::Repartition<uint8_t, SumTag>;
using QuadWeightTag = hn::Repartition<int8_t, SumTag>;
using Pairs = hn::Vec<PairTag>;

inline constexpr int64_t kStepBytes = 4 * kPanelColumns;
inline constexpr int64_t kVectorBytes = kStepBytes / 2;

HWY_INLINE hn::Vec<QuadInputTag> BroadcastFour(const void* bytes) {
  // As a float, because AMD spends a vector pipe on an integer broadcast.
  float four;
  std::memcpy(&four, bytes, sizeof four);
  return hn::BitCast(QuadInputTag(), hn::Set(hn::ScalableTag<float>(), four));
}

HWY_INLINE void AddModulo(Pairs& total, Pairs pairs) {
  total = hn::Add(total, pairs);
  // Without this GCC reorders the additions, runs out of registers and spills the totals.
  asm("" : "+v"(total.raw));
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
