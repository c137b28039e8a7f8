// What the loops over Acc16Weights share.

#if defined(OCTAVO_KERNELS_PRODUCT_ACC16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_PRODUCT_ACC16_INL_H
#undef OCTAVO_KERNELS_PRODUCT_ACC16_INL_H
#else
#define OCTAVO_KERNELS_PRODUCT_ACC16_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"
#include "kernels/product/acc16_weights.h"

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

HWY_INLINE hn::Vec<QuadWeightTag> LoadWeights(const int8_t* weights) {
  return hn::Load(QuadWeightTag(), weights);
}

HWY_INLINE Pairs PairSums(hn::Vec<QuadInputTag> inputs, hn::Vec<QuadWeightTag> weights) {
  return hn::SatWidenMulPairwiseAdd(PairTag(), inputs, weights);
}

HWY_INLINE hn::Vec<SumTag> Widened(Pairs pairs) {
  return hn::WidenMulPairwiseAdd(SumTag(), pairs, hn::Set(PairTag(), 1));
}

// AddInPlace for int16.
HWY_INLINE void AddModulo(Pairs& total, Pairs pairs) {
#if HWY_TARGET <= HWY_AVX2
  auto sum = total.raw;
  asm("vpaddw %1, %0, %0" : "+v"(sum) : "v"(pairs.raw));
  total.raw = sum;
#else
  total = hn::Add(total, pairs);
#endif
}

// Widens each pair of products by itself.
template <int kRows, int kVectors>
HWY_INLINE void AddStepInPairs(const uint8_t* input, int64_t row_step, const int8_t* weights,
                               hn::Vec<SumTag> (&sums)[kRows][kVectors]) {
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    const auto inputs = BroadcastFour(input + r * row_step);
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      AddInPlace(sums[r][v], Widened(PairSums(inputs, LoadWeights(weights + v * kVectorBytes))));
    }
  }
}

HWY_INLINE const int8_t* PanelOf(const Acc16Weights& weights, int64_t index) {
  return weights.panels.data<int8_t>() + index * weights.steps * kStepBytes;
}

// For the next panel, if each of so many blocks of rows fetches once in so many steps.
HWY_INLINE Prefetcher FetcherAfter(const Acc16Weights& weights, int64_t index, int64_t blocks,
                                   int64_t steps) {
  return {reinterpret_cast<const char*>(PanelOf(weights, index + 1)),
          std::min<int64_t>(CeilDiv(steps * kStepBytes, blocks), kAlignment)};
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
