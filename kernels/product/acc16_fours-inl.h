// Sums in fours or in pairs: so few products in one int16 that the data needs no measuring.
//
// Exact: each pair of products fits int16, as the inputs are narrowed (outliers.h) or the weights
// have 7 bits. With inputs of at most 128, four fit if their positive weights add up to at most
// 255, and their negative ones to at least -256. The rare steps whose weights do not go in pairs.

#if defined(OCTAVO_KERNELS_PRODUCT_ACC16_FOURS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_PRODUCT_ACC16_FOURS_INL_H
#undef OCTAVO_KERNELS_PRODUCT_ACC16_FOURS_INL_H
#else
#define OCTAVO_KERNELS_PRODUCT_ACC16_FOURS_INL_H
#endif

#include "hwy/highway.h"
#include "kernels/product/acc16-inl.h"
#include "kernels/product/acc16_weights.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {

// A tile's rows, which are read up to the next multiple of 8 inputs, and one panel.
struct FoursTask {
  const uint8_t* input;
  int64_t rows;
  int64_t depth;
  const int8_t* panel;
  // The panel's part of Acc16Weights::heavy_inputs.
  const int32_t* heavy_inputs;
  int64_t columns;
  int32_t* sums;
  int64_t stride;
};

HWY_INLINE Pairs PairSumsFromMemory(hn::Vec<QuadInputTag> inputs, const int8_t* weights) {
#if HWY_TARGET <= HWY_AVX2
  decltype(Pairs::raw) sums;
  asm("vpmaddubsw %2, %1, %0"
      : "=v"(sums)
      : "v"(inputs.raw), "m"(*reinterpret_cast<const decltype(sums)*>(weights)));
  return {sums};
#else
  return PairSums(inputs, LoadWeights(weights));
#endif
}

template <int kRows, int kVectors>
HWY_INLINE void AddStepsInFours(const uint8_t* input, int64_t row_step, const int8_t* weights,
                                hn::Vec<SumTag> (&sums)[kRows][kVectors]) {
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    const auto a = BroadcastFour(input + r * row_step);
    Pairs fours[kVectors];
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v)
      fours[v] = PairSums(a, LoadWeights(weights + v * kVectorBytes));
    const auto b = BroadcastFour(input + r * row_step + 4);
    HWY_UNROLL(2)
    for (int v = 0; v < kVectors; ++v) {
      const int8_t* later = weights + kStepBytes + v * kVectorBytes;
      // No register is left to keep the last vector of weights in.
      AddModulo(fours[v], v == 1 ? PairSumsFromMemory(b, later) : PairSums(b, LoadWeights(later)));
      AddInPlace(sums[r][v], Widened(fours[v]));
    }
  }
}

// Takes as many blocks of kRows as there are.
template <int kRows, int kVectors, bool kInFours, typename Fetcher>
HWY_INLINE void MultiplyRowsInFours(FoursTask& task, Fetcher& fetcher) {
  const int64_t depth = task.depth;
  for (; task.rows >= kRows; task.rows -= kRows) {
    hn::Vec<SumTag> sums[kRows][kVectors];
    Clear(sums);
    const uint8_t* input = task.input;
    const int8_t* weights = task.panel;
    for (const int32_t* heavy = task.heavy_inputs;; input += 8, weights += 2 * kStepBytes) {
      if constexpr (kInFours) {
        for (const uint8_t* const end = task.input + *heavy++; input < end; input += 8) {
          fetcher.Step();
          AddStepsInFours(input, depth, weights, sums);
          weights += 2 * kStepBytes;
        }
      }
      if (input >= task.input + depth) break;
      fetcher.Step();
      AddStepInPairs(input, depth, weights, sums);
      AddStepInPairs(input + 4, depth, weights + kStepBytes, sums);
    }
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      StorePanelRow(sums[r], task.columns, task.sums + r * task.stride);
    }
    task.input += kRows * depth;
    task.sums += kRows * task.stride;
  }
}

inline constexpr int kRowsInFours = 4;

template <int kVectors, bool kInFours, typename Fetcher>
HWY_NOINLINE HWY_FLATTEN void MultiplyAllRows(FoursTask task, Fetcher fetcher) {
  MultiplyRowsInFours<kRowsInFours, kVectors, kInFours>(task, fetcher);
  MultiplyRowsInFours<1, kVectors, kInFours>(task, fetcher);
}

template <bool kInFours>
HWY_INLINE void MultiplyPanelInFours(const FoursTask& task, const Acc16Weights& weights,
                                     int64_t index) {
  const int64_t blocks = CeilDiv(task.rows, kRowsInFours);
  if (task.columns <= kSumLanes) {
    MultiplyAllRows<1, kInFours>(task, NoPrefetcher());
  } else if (blocks == 1 || blocks > 16 || task.depth < 128) {
    MultiplyAllRows<2, kInFours>(task, NoPrefetcher());
  } else {
    MultiplyAllRows<2, kInFours>(task, FetcherAfter(weights, index, blocks, 2));
  }
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
