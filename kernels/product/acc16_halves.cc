// Exact: each input is 16 * high + low, and the 16 products that either half has in one lane of a
// stretch fit int16.

#include "kernels/product/acc16_halves.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/acc16_halves.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/acc16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

// One or two rows wait for their weights, and several streams draw more from memory than one does.
constexpr int64_t kStreams = 4;

// A few rows, as [row, low or high, 4 * steps], and some panels that lie far apart.
struct HalvesTask {
  const uint8_t* input;
  int64_t steps;
  const int8_t* panels;
  int64_t panel_count;
  // From one of them to the next, in columns.
  int64_t gap;
  // From the first on.
  int64_t columns;
  int32_t* sums;
  int64_t stride;
};

template <int kRows>
HWY_INLINE void AddStretchOfHalves(const uint8_t* input, int64_t length, const int8_t* weights,
                                   int64_t steps, hn::Vec<SumTag> (&sums)[kRows][2]) {
  Pairs left[2 * kRows];
  Pairs right[2 * kRows];
  HWY_UNROLL(6)
  for (int i = 0; i < 2 * kRows; ++i) left[i] = right[i] = hn::Zero(PairTag());
  HWY_UNROLL(2)
  for (int64_t step = 0; step < steps; ++step, input += 4, weights += kStepBytes) {
    hwy::Prefetch(weights + kStretchSteps * kStepBytes);
    auto left_weights = LoadWeights(weights);
    auto right_weights = LoadWeights(weights + kVectorBytes);
    // GCC would load them again for each half.
    asm("" : "+v"(left_weights.raw), "+v"(right_weights.raw));
    HWY_UNROLL(6)
    for (int i = 0; i < 2 * kRows; ++i) {
      const auto inputs = BroadcastFour(input + i * length);
      AddModulo(left[i], PairSums(inputs, left_weights));
      AddModulo(right[i], PairSums(inputs, right_weights));
    }
  }
  HWY_UNROLL(6)
  for (int i = 0; i < 2 * kRows; ++i) {
    const Pairs place = hn::Set(PairTag(), i % 2 == 0 ? 1 : 16);
    Accumulate(sums[i / 2][0], left[i], place);
    Accumulate(sums[i / 2][1], right[i], place);
  }
}

template <int kRows>
HWY_NOINLINE void MultiplyHalves(const HalvesTask task) {
  hn::Vec<SumTag> sums[kStreams][kRows][2] = {};
  const int64_t length = 4 * task.steps;
  for (int64_t step = 0; step < task.steps; step += kStretchSteps) {
    for (int64_t i = 0; i < task.panel_count; ++i) {
      AddStretchOfHalves<kRows>(task.input + 4 * step, length,
                                task.panels + i * task.gap * length + step * kStepBytes,
                                std::min(task.steps - step, kStretchSteps), sums[i]);
    }
  }
  for (int64_t i = 0; i < task.panel_count; ++i) {
    for (int r = 0; r < kRows; ++r) {
      StorePanelRow(sums[i][r][0], sums[i][r][1], task.columns - i * task.gap,
                    task.sums + r * task.stride + i * task.gap);
    }
  }
}

// Each row, padded to `length`, as its low halves and then its high ones.
const uint8_t* SplitIntoHalves(const Tile& tile, int64_t length, Scratch& scratch) {
  const int64_t depth = tile.shape.depth();
  uint8_t* const halves = scratch.Take<uint8_t>(2 * tile.shape.positions() * length);
  for (int64_t row = 0; row < tile.shape.positions(); ++row) {
    const uint8_t* HWY_RESTRICT input = tile.input + row * depth;
    uint8_t* HWY_RESTRICT low = halves + 2 * row * length;
    uint8_t* HWY_RESTRICT high = low + length;
    for (int64_t k = 0; k < depth; ++k) {
      low[k] = input[k] & 15;
      high[k] = input[k] >> 4;
    }
    for (int64_t k = depth; k < length; ++k) low[k] = high[k] = 0;
  }
  return halves;
}

void SumEachHalf(const Tile& tile, const Acc16Weights& weights) {
  const int64_t length = 4 * weights.steps;
  const int64_t positions = tile.shape.positions();
  const int64_t channels = tile.shape.channels();
  Scratch scratch(tile.workspace);
  const uint8_t* const halves = SplitIntoHalves(tile, length, scratch);
  const int64_t groups = CeilDiv(weights.panel_count, positions <= 2 ? kStreams : 1);
  const int64_t products = positions * length * channels / groups;
  ForEachPanel(tile, groups, 2 * products, [&](int64_t index) HWY_ATTR {
    const int64_t first = index * kPanelColumns;
    HalvesTask task{.input = halves,
                    .steps = weights.steps,
                    .panels = weights.panels.data<int8_t>() + first * length,
                    .panel_count = CeilDiv(weights.panel_count - index, groups),
                    .gap = groups * kPanelColumns,
                    .columns = channels - first,
                    .sums = tile.sums + first,
                    .stride = channels};
    int64_t rows = positions;
    for (; rows >= 3; rows -= 3, task.input += 6 * length, task.sums += 3 * channels) {
      MultiplyHalves<3>(task);
    }
    if (rows == 2) MultiplyHalves<2>(task);
    if (rows == 1) MultiplyHalves<1>(task);
  });
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {

HWY_EXPORT(SumEachHalf);

void SumInHalves(const Tile& tile, const Acc16Weights& weights) {
  HWY_DYNAMIC_DISPATCH(SumEachHalf)(tile, weights);
}

}  // namespace octavo::product
#endif
