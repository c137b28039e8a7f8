// The inner loop of our int16 kernels: a few rows times one panel of weights, two products per
// lane and instruction, summed in int32. It cannot saturate, and wraps modulo 2^32.

#if defined(OCTAVO_KERNELS_PAIR_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_PAIR_PRODUCTS_INL_H
#undef OCTAVO_KERNELS_PAIR_PRODUCTS_INL_H
#else
#define OCTAVO_KERNELS_PAIR_PRODUCTS_INL_H
#endif

#include <cstdint>
#include <cstring>
#include <span>

#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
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

// Left to itself GCC reorders the additions and copies the sums, and runs out of registers.
template <typename Sums>
HWY_INLINE void AddInPlace(Sums& sum, Sums addend) {
#if HWY_TARGET <= HWY_AVX2
  auto total = sum.raw;
  asm("vpaddd %1, %0, %0" : "+v"(total) : "v"(addend.raw));
  sum.raw = total;
#else
  sum = hn::Add(sum, addend);
#endif
}

template <int kRows, int kVectors>
HWY_INLINE void Clear(hn::Vec<SumTag> (&sums)[kRows][kVectors]) {
  HWY_UNROLL(12)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(SumTag());
}

HWY_INLINE void Accumulate(hn::Vec<SumTag>& sum, hn::Vec<PairTag> a, hn::Vec<PairTag> b) {
  AddInPlace(sum, hn::WidenMulPairwiseAdd(SumTag(), a, b));
}

HWY_INLINE void StorePanelRow(hn::Vec<SumTag> left, hn::Vec<SumTag> right, int64_t columns,
                              int32_t* out) {
  const SumTag d;
  if (HWY_LIKELY(columns >= kPanelColumns)) {
    hn::StoreU(left, d, out);
    hn::StoreU(right, d, out + kSumLanes);
  } else {
    hn::StoreN(left, d, out, columns);
    if (columns > kSumLanes) hn::StoreN(right, d, out + kSumLanes, columns - kSumLanes);
  }
}

HWY_INLINE void StorePanelRow(const hn::Vec<SumTag> (&sums)[2], int64_t columns, int32_t* out) {
  StorePanelRow(sums[0], sums[1], columns, out);
}

// Of a last panel with no columns in its second vector.
HWY_INLINE void StorePanelRow(const hn::Vec<SumTag> (&sums)[1], int64_t columns, int32_t* out) {
  if (columns == kSumLanes) return hn::StoreU(sums[0], SumTag(), out);
  hn::StoreN(sums[0], SumTag(), out, columns);
}

// Large weights come from memory, and the first rows of a panel would wait for them. So the blocks
// of one panel share the work of fetching the next.
struct Prefetcher {
  HWY_INLINE void Step() {
    hwy::Prefetch(next);
    next += bytes_per_step;
  }

  const char* next;
  int64_t bytes_per_step;
};
struct NoPrefetcher {
  void Step() {}
};

template <int kRows, int kVectors, typename Weight, typename Fetcher>
HWY_INLINE void MultiplyBlock(const PairRows& rows, int64_t first, const Weight* panel,
                              int64_t columns, int32_t* out, int64_t stride, Fetcher& fetcher) {
  hn::Vec<SumTag> sums[kRows][kVectors];
  Clear(sums);
  for (const int32_t run : rows.runs) {
    const int16_t* row[kRows];
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) row[r] = rows.input + rows.origins[first + r] + run;
    const auto add_pair = [&](int64_t k) HWY_ATTR {
      fetcher.Step();
      hn::Vec<PairTag> weights[kVectors];
      HWY_UNROLL(2)
      for (int v = 0; v < kVectors; ++v) weights[v] = LoadPairs(panel + v * kPanelColumns);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        // As a float, because AMD spends a vector pipe on an integer broadcast.
        float pair;
        std::memcpy(&pair, row[r] + k, sizeof pair);
        const auto inputs = hn::BitCast(PairTag(), hn::Set(hn::ScalableTag<float>(), pair));
        HWY_UNROLL(2)
        for (int v = 0; v < kVectors; ++v) Accumulate(sums[r][v], inputs, weights[v]);
      }
      panel += 2 * kPanelColumns;
    };
    const int64_t length = 2 * rows.pairs;
    int64_t k = 0;
    for (; k + 2 < length; k += 4) add_pair(k), add_pair(k + 2);
    if (k < length) add_pair(k);
  }
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) StorePanelRow(sums[r], columns, out + (first + r) * stride);
}

template <int kVectors, typename Weight, typename Fetcher>
HWY_NOINLINE HWY_FLATTEN void MultiplyBlocks(const PairRows& rows, int64_t count,
                                             const Weight* panel, int64_t columns, int32_t* sums,
                                             int64_t stride, Fetcher fetcher) {
  int64_t row = 0;
  // Eight rows go better as two blocks of four.
  for (; count - row >= kBlockRows && count - row != 8; row += kBlockRows) {
    MultiplyBlock<kBlockRows, kVectors>(rows, row, panel, columns, sums, stride, fetcher);
  }
  for (; count - row >= 4; row += 4) {
    MultiplyBlock<4, kVectors>(rows, row, panel, columns, sums, stride, fetcher);
  }
  if (count - row >= 2)
    MultiplyBlock<2, kVectors>(rows, row, panel, columns, sums, stride, fetcher);
  if (count % 2 != 0)
    MultiplyBlock<1, kVectors>(rows, count - 1, panel, columns, sums, stride, fetcher);
}

// Writes the first `columns` columns, at most a panel's, of `count` rows that are `stride` apart.
template <typename Weight>
HWY_INLINE void MultiplyPanel(const PairRows& rows, int64_t count, const Weight* panel,
                              int64_t columns, int32_t* sums, int64_t stride) {
  const int64_t steps = std::ssize(rows.runs) * rows.pairs;
  const int64_t blocks = (count + kBlockRows - 1) / kBlockRows;
  if (columns <= kSumLanes) {
    return MultiplyBlocks<1>(rows, count, panel, columns, sums, stride, NoPrefetcher());
  }
  if (blocks > 10 || steps < 32) {
    return MultiplyBlocks<2>(rows, count, panel, columns, sums, stride, NoPrefetcher());
  }
  constexpr int64_t kStepBytes = 2 * kPanelColumns * sizeof(Weight);
  MultiplyBlocks<2>(rows, count, panel, columns, sums, stride,
                    Prefetcher{reinterpret_cast<const char*>(panel) + steps * kStepBytes,
                               (kStepBytes + blocks - 1) / blocks});
}

// Zero-extends a tile, and clears the element after it, which an odd run reads.
HWY_INLINE void Widen(const uint8_t* HWY_RESTRICT input, int64_t count,
                      int16_t* HWY_RESTRICT wide) {
  for (int64_t i = 0; i < count; ++i) wide[i] = input[i];
  wide[count] = 0;
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
