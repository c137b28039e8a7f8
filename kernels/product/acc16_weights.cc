#include "kernels/product/acc16_weights.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/acc16_weights.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

using StepTag = hn::Repartition<int8_t, SumTag>;
constexpr int64_t kPackedStepBytes = 4 * kPanelColumns;
// More would cost what adding in fours gains.
constexpr int64_t kWeightsPerTrimming = 1000;

void InterleaveRows(const ProductShape& shape, const int8_t* rows, Acc16Weights& weights) {
  const hn::CappedTag<int8_t, kPanelColumns> d;
  const int64_t depth = shape.depth();
  const int64_t channels = shape.channels();
  for (int64_t k = 0; k < 4 * weights.steps; k += 4) {
    int8_t* step = weights.panels.data<int8_t>() + k * kPanelColumns;
    for (int64_t first = 0; first < channels; first += kPanelColumns) {
      const auto load = [&](int64_t row) HWY_ATTR {
        if (row >= depth) return hn::Zero(d);
        const int8_t* from = rows + row * channels + first;
        return first + kPanelColumns <= channels ? hn::LoadU(d, from)
                                                 : hn::LoadN(d, from, channels - first);
      };
      hn::StoreInterleaved4(load(k), load(k + 1), load(k + 2), load(k + 3), d, step);
      step += weights.steps * kPackedStepBytes;
    }
  }
}

HWY_INLINE hn::Vec<PairTag> LaneSums(hn::Vec<StepTag> weights) {
  return hn::SatWidenMulPairwiseAdd(PairTag(), hn::Set(hn::RebindToUnsigned<StepTag>(), 1),
                                    weights);
}

HWY_INLINE bool NeedsTrimming(const int8_t* steps) {
  const StepTag d;
  bool needs = false;
  for (const int64_t half : {int64_t{0}, kPackedStepBytes / 2}) {
    const auto a = hn::Load(d, steps + half);
    const auto b = hn::Load(d, steps + half + kPackedStepBytes);
    const auto above =
        hn::Add(LaneSums(hn::Max(a, hn::Zero(d))), LaneSums(hn::Max(b, hn::Zero(d))));
    const auto below = hn::Sub(hn::Add(LaneSums(a), LaneSums(b)), above);
    needs |= !hn::AllFalse(PairTag(), hn::Or(hn::Gt(above, hn::Set(PairTag(), 255)),
                                             hn::Lt(below, hn::Set(PairTag(), -256))));
  }
  return needs;
}

// `first` is where the two steps lie in the whole matrix.
void FindTrimmings(const int8_t* steps, Trimming first, std::vector<Trimming>& cuts) {
  for (int column = 0; column < kPanelColumns; ++column) {
    for (const int lane : {0, 2}) {
      int room_above = 255;
      int room_below = -256;
      for (const int row : {lane, lane + 1, lane + 4, lane + 5}) {
        const int8_t weight = steps[row / 4 * kPackedStepBytes + 4 * column + row % 4];
        const int kept = std::clamp<int>(weight, room_below, room_above);
        if (kept != weight)
          cuts.push_back({first.row + row, first.channel + column, weight - kept});
        room_above -= std::max(kept, 0);
        room_below -= std::min(kept, 0);
      }
    }
  }
}

void TrimIfFewNeedIt(const ProductShape& shape, Acc16Weights& weights) {
  const auto at = [&](int64_t row, int64_t channel) {
    return weights.panels.data<int8_t>() +
           (channel / kPanelColumns * weights.steps + row / 4) * kPackedStepBytes +
           channel % kPanelColumns * 4 + row % 4;
  };
  std::vector<Trimming> cuts;
  for (int32_t channel = 0; channel < shape.channels(); channel += kPanelColumns) {
    for (int32_t row = 0; row < shape.depth(); row += 8) {
      if (NeedsTrimming(at(row, channel))) FindTrimmings(at(row, channel), {row, channel}, cuts);
    }
    if (std::ssize(cuts) > 2 + shape.depth() * shape.channels() / kWeightsPerTrimming) return;
  }
  for (const Trimming& cut : cuts) {
    int8_t* weight = at(cut.row, cut.channel);
    *weight = static_cast<int8_t>(*weight - cut.weight);
  }
  weights.allows_fours = true;
  weights.trimmings = std::move(cuts);
}

// Returns the sum of its norms.
int64_t MeasurePanel(int64_t index, Acc16Weights& weights) {
  const SumTag d;
  constexpr int64_t kLanes = 2 * kPanelColumns;
  const int8_t* panel = weights.panels.data<int8_t>() + index * weights.steps * kPackedStepBytes;
  int16_t* totals = weights.totals.data<int16_t>() + index * (weights.stretches + 1) * kLanes;
  uint16_t* const norms = weights.norms.data<uint16_t>() + index * weights.stretches;
  std::fill_n(totals, kLanes, 0);
  int64_t sum = 0;
  for (int64_t stretch = 0; stretch < weights.stretches; ++stretch, totals += kLanes) {
    const int64_t end = std::min((stretch + 1) * kStretchSteps, weights.steps);
    auto largest = hn::Zero(d);
    for (const int64_t lane : {int64_t{0}, kPanelColumns}) {
      auto total = hn::Load(PairTag(), totals + lane);
      auto first_squares = hn::Zero(d);
      auto all_squares = hn::Zero(d);
      for (int64_t step = stretch * kStretchSteps; step < end; ++step) {
        const auto both =
            hn::BitCast(PairTag(), hn::Load(StepTag(), panel + step * kPackedStepBytes + 2 * lane));
        const auto add = [&](hn::Vec<PairTag> each) HWY_ATTR {
          total = hn::Add(total, each);
          Accumulate(first_squares, hn::OddEven(hn::Zero(PairTag()), each), each);
          Accumulate(all_squares, each, each);
        };
        add(hn::ShiftRight<8>(hn::ShiftLeft<8>(both)));
        add(hn::ShiftRight<8>(both));
      }
      hn::Store(total, PairTag(), totals + kLanes + lane);
      largest = hn::Max(largest, hn::Max(first_squares, hn::Sub(all_squares, first_squares)));
    }
    sum += norms[stretch] = NormAbove(static_cast<float>(hn::ReduceMax(d, largest)));
  }
  return sum;
}

Acc16Weights PackAcc16Panels(const ProductShape& shape, const int8_t* rows) {
  const int64_t steps = 2 * CeilDiv(shape.depth(), 8);
  const int64_t stretches = CeilDiv(steps, kStretchSteps);
  const int64_t panels = CeilDiv(shape.channels(), kPanelColumns);
  Acc16Weights weights{.steps = steps,
                       .stretches = stretches,
                       .panel_count = panels,
                       .panels = AlignedBuffer(panels * steps * kPackedStepBytes),
                       .totals = AlignedBuffer(panels * (stretches + 1) * kPackedStepBytes),
                       .norms = AlignedBuffer(panels * stretches * sizeof(uint16_t))};
  InterleaveRows(shape, rows, weights);
  TrimIfFewNeedIt(shape, weights);
  int64_t sum = 0;
  for (int64_t panel = 0; panel < panels; ++panel) sum += MeasurePanel(panel, weights);
  weights.mean_norm = static_cast<float>(sum) / static_cast<float>(panels * stretches);
  return weights;
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {

HWY_EXPORT(PackAcc16Panels);

Acc16Weights PackAcc16(const ProductShape& shape, const int8_t* rows) {
  return HWY_DYNAMIC_DISPATCH(PackAcc16Panels)(shape, rows);
}

void AddTrimmings(const Tile& tile, std::span<const Trimming> trimmings) {
  if (trimmings.empty()) return;
  ForEachPanel(tile, tile.shape.positions(), 32 * std::ssize(trimmings), [&](int64_t position) {
    const int floor = std::ranges::upper_bound(tile.segments, position, {}, &Segment::end)->floor;
    const uint8_t* input = tile.input + position * tile.shape.depth();
    int32_t* sums = tile.sums + position * tile.shape.channels();
    for (const Trimming& cut : trimmings)
      sums[cut.channel] += (input[cut.row] - floor) * cut.weight;
  });
}

}  // namespace octavo::product
#endif
