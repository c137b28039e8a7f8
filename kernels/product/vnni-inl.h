// What the VNNI kernels share. On other CPUs Highway emulates the instruction, which lets the tests
// run them everywhere.

#if defined(OCTAVO_KERNELS_PRODUCT_VNNI_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_PRODUCT_VNNI_INL_H
#undef OCTAVO_KERNELS_PRODUCT_VNNI_INL_H
#else
#define OCTAVO_KERNELS_PRODUCT_VNNI_INL_H
#endif

#include <cstdint>
#include <cstring>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using DotTag = hn::ScalableTag<int32_t>;
using DotInputTag = hn::Repartition<uint8_t, DotTag>;
using DotWeightTag = hn::Repartition<int8_t, DotTag>;
using Dots = hn::Vec<DotTag>;
using DotInputs = hn::Vec<DotInputTag>;
using DotWeights = hn::Vec<DotWeightTag>;

inline constexpr int64_t kDotLanes = hn::MaxLanes(DotTag());
inline constexpr int64_t kDotBytes = 4 * kDotLanes;

// Four inputs, repeated in every lane.
HWY_INLINE DotInputs SpreadFour(const uint8_t* inputs) {
  int32_t four = 0;
  std::memcpy(&four, inputs, sizeof four);
  return hn::BitCast(DotInputTag(), hn::Set(DotTag(), four));
}

HWY_INLINE void AddDots(Dots& sums, DotInputs inputs, DotWeights weights) {
#if HWY_TARGET == HWY_AVX3_DL
  // Given the intrinsic, GCC copies each sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
#else
  sums = hn::SumOfMulQuadAccumulate(DotTag(), inputs, weights, sums);
#endif
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
