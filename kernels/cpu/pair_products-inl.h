// The inner loop of our int16 kernels: a few rows times one panel of weights, two products per
// lane and instruction, summed in int32. It cannot saturate, and wraps modulo 2^32.

#if defined(OCTAVO_KERNELS_CPU_PAIR_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_PAIR_PRODUCTS_INL_H
#undef OCTAVO_KERNELS_CPU_PAIR_PRODUCTS_INL_H
#else
#define OCTAVO_KERNELS_CPU_PAIR_PRODUCTS_INL_H
#endif

#include <cstdint>
#include <cstring>
#include <span>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using SumTag = hn::ScalableTag<int32_t>;
using PairTag = hn::Repartition<int16_t, SumTag>;

// A panel is [pair, column, 2], two vectors of sums wide.
inline constexpr int64_t kSumLanes = hn::MaxLanes(SumTag());
inline constexpr int64_t kPanelColumns = 2 * kSumLanes;
// Twelve accumulators, two weight vectors, an input and a product fill sixteen registers.
inline constexpr int kBlockRows = 6;

// Row r reads `pairs` pairs at input + origins[r] + runs[i], for each i in turn.
struct PairRows {
  const int16_t* input;
  const int32_t* origins;
  std::span<const int32_t> runs;
  int64_t pairs;
};

HWY_INLINE auto LoadPairs(const int16_t* weights) { return hn::Load(PairTag(), weights); }
HWY_INLINE auto LoadPairs(const int8_t* weights) {
  return hn::PromoteTo(PairTag(), hn::Load(hn::Rebind<int8_t, PairTag>(), weights));
}

HWY_INLINE void Accumulate(hn::Vec<SumTag>& sum, hn::Vec<PairTag> a, hn::Vec<PairTag> b) {
  sum = hn::Add(sum, hn::WidenMulPairwiseAdd(SumTag(), a, b));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  // Without this GCC reorders the additions, runs out of registers and spills the sums.
  asm("" : "+v"(sum.raw));
#endif
}

template <int kRows, typename Weight>
HWY_INLINE void MultiplyBlock(const PairRows& rows, int64_t first, const Weight* panel,
                              int64_t columns, int32_t* sums, int64_t stride) {
  const SumTag d;
  hn::Vec<SumTag> left[kRows];
  hn::Vec<SumTag> right[kRows];
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) left[r] = right[r] = hn::Zero(d);
  for (const int32_t run : rows.runs) {
    const int16_t* row[kRows];
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) row[r] = rows.input + rows.origins[first + r] + run;
    const int64_t length = 2 * rows.pairs;
    for (int64_t k = 0; k < length; k += 2, panel += 2 * kPanelColumns) {
      const auto left_weights = LoadPairs(panel);
      const auto right_weights = LoadPairs(panel + kPanelColumns);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        int32_t pair;
        std::memcpy(&pair, row[r] + k, sizeof pair);
        const auto inputs = hn::BitCast(PairTag(), hn::Set(d, pair));
        Accumulate(left[r], inputs, left_weights);
        Accumulate(right[r], inputs, right_weights);
      }
    }
  }
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    int32_t* out = sums + (first + r) * stride;
    if (columns >= kPanelColumns) {
      hn::StoreU(left[r], d, out);
      hn::StoreU(right[r], d, out + kSumLanes);
    } else {
      hn::StoreN(left[r], d, out, columns);
      if (columns > kSumLanes) hn::StoreN(right[r], d, out + kSumLanes, columns - kSumLanes);
    }
  }
}

// Writes the first `columns` columns, at most a panel's, of `count` rows that are `stride` apart.
template <typename Weight>
HWY_NOINLINE void MultiplyPanel(const PairRows& rows, int64_t count, const Weight* panel,
                                int64_t columns, int32_t* sums, int64_t stride) {
  int64_t row = 0;
  // Eight rows go better as two blocks of four.
  for (; count - row >= kBlockRows && count - row != 8; row += kBlockRows) {
    MultiplyBlock<kBlockRows>(rows, row, panel, columns, sums, stride);
  }
  for (; count - row >= 4; row += 4) MultiplyBlock<4>(rows, row, panel, columns, sums, stride);
  if (count - row >= 2) MultiplyBlock<2>(rows, row, panel, columns, sums, stride);
  if (count % 2 != 0) MultiplyBlock<1>(rows, count - 1, panel, columns, sums, stride);
}

// Zero-extends a tile, and clears the element after it, which an odd run reads.
HWY_INLINE void Widen(const uint8_t* HWY_RESTRICT input, int64_t count,
                      int16_t* HWY_RESTRICT wide) {
  for (int64_t i = 0; i < count; ++i) wide[i] = input[i];
  wide[count] = 0;
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
