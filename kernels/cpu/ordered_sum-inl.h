// A float32 sum with the same bytes at every vector width. Term i goes into partial sum i % 16, and
// the sixteen are then folded in halves.
#if defined(OCTAVO_KERNELS_CPU_ORDERED_SUM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_ORDERED_SUM_INL_H
#undef OCTAVO_KERNELS_CPU_ORDERED_SUM_INL_H
#else
#define OCTAVO_KERNELS_CPU_ORDERED_SUM_INL_H
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

inline constexpr int64_t kPartialSums = 16;
using OrderedTag = hn::CappedTag<float, kPartialSums>;

template <class D>
HWY_INLINE float FoldLanes(D /*d*/, hn::Vec<D> sums) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(sums);
  } else {
    const hn::Half<D> half;
    return FoldLanes(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
  }
}

// Of the vectors that terms(offset, part) gives over [0, count), as in ForEachPart. Lanes past the
// end do not count. kWholeBlocks promises that `count` is a multiple of kPartialSums.
template <bool kWholeBlocks = false, typename Terms>
HWY_INLINE float OrderedSum(int64_t count, const Terms& terms) {
  const OrderedTag d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kVectors = kPartialSums / kLanes;
  hn::Vec<OrderedTag> sums[kVectors];
  for (auto& sum : sums) sum = hn::Zero(d);
  int64_t i = 0;
  while (i + kPartialSums <= count) {
#pragma GCC unroll 4
    for (auto& sum : sums) {
      sum = hn::Add(sum, terms(i, WholeVector<OrderedTag>()));
      i += kLanes;
    }
  }
  if constexpr (!kWholeBlocks) {
#pragma GCC unroll 4
    for (auto& sum : sums) {
      if (i >= count) break;
      const PartialVector<OrderedTag> part{static_cast<size_t>(HWY_MIN(count - i, kLanes))};
      sum = hn::Add(sum, part.Pad(terms(i, part), hn::Zero(d)));
      i += kLanes;
    }
  }
  for (int64_t half = kVectors / 2; half > 0; half /= 2) {
    for (int64_t j = 0; j < half; ++j) sums[j] = hn::Add(sums[j], sums[j + half]);
  }
  return FoldLanes(d, sums[0]);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
