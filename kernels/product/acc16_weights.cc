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

HWY_INLINE bool AreHeavy(const int8_t* steps) {
  const StepTag d;
  bool are_heavy = false;
  for (const int64_t half : {int64_t{0}, kPackedStepBytes / 2}) {
    const auto a = hn::Load(d, steps + half);
    const auto b = hn::Load(d, steps + half + kPackedStepBytes);
    const auto above =
        hn::Add(LaneSums(hn::Max(a, hn::Zero(d))), LaneSums(hn::Max(b, hn::Zero(d))));
    const auto below = hn::Sub(hn::Add(LaneSums(a), LaneSums(b)), above);
    are_heavy |= !hn::AllFalse(PairTag(), hn::Or(hn::Gt(above, hn::Set(PairTag(), 255)),
                                                 hn::Lt(below, hn::Set(PairTag(), -256))));
  }
  return are_heavy;
}

void FindHeavyInputs(int64_t depth, Acc16Weights& weights) {
  const int8_t* steps = weights.panels.data<int8_t>();
  for (int64_t panel = 0; panel < weights.panel_count; ++panel) {
    weights.first_heavy_input.push_back(std::ssize(weights.heavy_inputs));
    for (int32_t k = 0; k < depth; k += 8, steps += 2 * kPackedStepBytes) {
      if (AreHeavy(steps)) weights.heavy_inputs.push_back(k);
    }
    weights.heavy_inputs.push_back(static_cast<int32_t>(depth));
  }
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
  FindHeavyInputs(shape.depth(), weights);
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

}  // namespace octavo::product
#endif
