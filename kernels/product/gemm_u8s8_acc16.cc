// A matrix product for CPUs without VNNI that adds many products in int16 before widening, where
// oneDNN adds two. It takes from 2 to 2.5 instructions per vector of products, and oneDNN 3.
//
// Each tile goes the way that its data makes fastest. Each way says why it is exact: runs, fours or
// pairs, and halves.

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "kernels/product/acc16_halves.h"
#include "kernels/product/acc16_weights.h"
#include "kernels/product/costs.h"
#include "kernels/product/outliers.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/gemm_u8s8_acc16.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/acc16_fours-inl.h"
#include "kernels/product/acc16_runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

enum class Method : uint8_t { kRuns, kFours, kPairs };

// A tile's outliers as steps of their own, added while a panel is still in the first-level cache.
class OutlierSteps {
 public:
  // `outliers` are in the order of the tile.
  OutlierSteps(const ProductShape& tile, std::span<const Outlier> outliers, Scratch& scratch)
      : stride_(tile.channels()) {
    if (outliers.empty()) return;
    const auto depth = static_cast<uint32_t>(tile.depth());
    Step* step = steps_ = scratch.Take<Step>(outliers.size());
    RowEnd* const ends = scratch.Take<RowEnd>(std::min<size_t>(outliers.size(), tile.positions()));
    size_t count = 0;
    uint32_t row_start = 0;
    for (const Outlier& outlier : outliers) {
      if (count == 0 || outlier.index - row_start >= depth) {
        ends[count++].row = outlier.index / depth;
        row_start = ends[count - 1].row * depth;
      }
      const uint32_t k = outlier.index - row_start;
      *step++ = {static_cast<uint32_t>(std::abs(outlier.excess)) << k % 4 * 8,
                 outlier.excess < 0 ? 0xFFFFFFFF : 0x10001,
                 static_cast<uint32_t>(k / 4 * kStepBytes)};
      ends[count - 1].end = step;
    }
    rows_ = {ends, count};
  }

  void Add(const int8_t* panel, int64_t columns, int32_t* sums) const {
    const SumTag d;
    const Step* step = steps_;
    for (const auto [row, end] : rows_) {
      int32_t* out = sums + row * stride_;
      const bool is_whole = columns == kPanelColumns;
      auto left = is_whole ? hn::LoadU(d, out) : hn::LoadN(d, out, columns);
      auto right = is_whole
                       ? hn::LoadU(d, out + kSumLanes)
                       : hn::LoadN(d, out + kSumLanes, std::max<int64_t>(columns - kSumLanes, 0));
      do {
        const auto inputs = BroadcastFour(&step->inputs);
        const Pairs sign = hn::BitCast(PairTag(), BroadcastFour(&step->sign));
        const int8_t* weights = panel + step->weights_offset;
        Accumulate(left, PairSums(inputs, LoadWeights(weights)), sign);
        Accumulate(right, PairSums(inputs, LoadWeights(weights + kVectorBytes)), sign);
      } while (++step != end);
      StorePanelRow(left, right, columns, out);
    }
  }

 private:
  struct Step {
    // The size of its excess, in its place among four bytes.
    uint32_t inputs;
    // ±1 in both halves.
    uint32_t sign;
    uint32_t weights_offset;
  };
  struct RowEnd {
    int64_t row;
    const Step* end;
  };

  int64_t stride_;
  Step* steps_ = nullptr;
  std::span<const RowEnd> rows_;
};

// These are in the units of costs.h. For each product:
constexpr double kPairsCost = 1;
constexpr double kFoursCost = 0.86;
constexpr double kHeavyStepCost = 1.15;
constexpr double kLongRunCost = 0.68;
// For each product of a stretch that ends a run, is widened in pairs, or is measured:
constexpr double kRunEndCost = 0.15;
constexpr double kLargeStretchCost = 1.35;
constexpr double kMeasuringCost = 0.4;
// For an outlier, and for each of its columns:
constexpr double kOutlierCost = 500;
constexpr double kOutlierColumnCost = 6;

double CountProducts(const ProductShape& tile) {
  return 1.0 * tile.positions() * RoundUp(tile.depth(), 8) * RoundUp(tile.channels(), kSumLanes);
}

// From a few stretches spread over the tile.
double EstimateRunsCost(const Tile& tile, const Acc16Weights& weights) {
  constexpr int64_t kSamples = 6;
  const int64_t depth = tile.shape.depth();
  const int64_t channels = tile.shape.channels();
  const int64_t rows = std::min<int64_t>(tile.shape.positions(), kBlockRows);
  if (depth < kStretchInputs) return kLargeStretchCost;
  double total = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t first = (tile.shape.positions() - rows) * (2 * i + 1) / (2 * kSamples);
    const int64_t stretch = depth / kStretchInputs * (2 * i + 1) / (2 * kSamples);
    uint32_t centres[kBlockRows];
    for (int64_t row = 0; row < rows; ++row) {
      centres[row] =
          std::ranges::upper_bound(tile.segments, first + row, {}, &Segment::end)->zero_point;
    }
    uint8_t unused[kBlockRows * kStretchInputs];
    const uint16_t norm = CopyStretch(tile.input + first * depth + stretch * kStretchInputs, depth,
                                      kStretchInputs, std::span(centres, rows), unused);
    const double bound = norm * weights.mean_norm / INT16_MAX;
    const double length = std::clamp<double>(1 / bound - 0.5, 1, weights.stretches);
    // The panels' norms lie around their mean.
    const double large_share = std::clamp(2 * bound - 1.5, 0.0, 1.0);
    total += std::lerp(kLongRunCost + kRunEndCost / length, kLargeStretchCost, large_share);
  }
  return (total / kSamples + kMeasuringCost / weights.panel_count) *
         (weights.panel_count * kPanelColumns) / RoundUp(channels, kSumLanes);
}

class Acc16Kernel final : public PackedKernel {
 public:
  Acc16Kernel(const ProductShape& shape, const WeightRows& rows)
      : weights_(PackAcc16(shape, rows.rows)),
        // It reads whole steps, and only a narrowed tile has slack after it.
        pairs_always_fit_(rows.is_reduced_range && shape.depth() % 8 == 0),
        fours_cost_(std::lerp(kFoursCost, kHeavyStepCost,
                              2.0 * (weights_.heavy_inputs.size() - weights_.panel_count) /
                                  (weights_.panel_count * weights_.steps))) {}

  bool Sum(const Tile& tile) const override {
    if (tile.shape.positions() >= kLeastRowsForRuns) {
      if (SumTheCheapestWay(tile)) return true;
      // With many rows, halves are a little slower than igemm_s16.
      if (!tile.is_forced && !tile.is_last) return false;
    }
    SumInHalves(tile, weights_);
    return true;
  }

  const void* weights() const override { return weights_.panels.data<std::byte>(); }

 private:
  bool SumTheCheapestWay(const Tile& tile) const {
    const double runs_cost = EstimateRunsCost(tile, weights_);
    const double cost = std::min(runs_cost, kPairsCost);
    const double products = CountProducts(tile.shape);
    // Fours need a narrower window, and so meet more outliers.
    return (fours_cost_ < cost &&
            SumNarrowed(tile, Method::kFours, (cost - fours_cost_) * products)) ||
           SumNarrowed(tile, runs_cost < kPairsCost ? Method::kRuns : Method::kPairs,
                       Int16Cost(tile.shape) - cost * products);
  }

  // False if the outliers would cost more than `lead`.
  bool SumNarrowed(const Tile& tile, Method method, double lead) const {
    const ProductShape& shape = tile.shape;
    const bool in_fours = method == Method::kFours;
    NarrowedTile narrowed(tile, /*knows_pairs=*/!in_fours && shape.depth() % 2 == 0);
    const uint8_t* input = tile.input;
    if (in_fours || !pairs_always_fit_) {
      input = narrowed.Split(static_cast<size_t>(
          std::max(lead, 0.0) / (kOutlierCost + kOutlierColumnCost * shape.channels())));
      if (input == nullptr) return false;
      narrowed.SetFloors();
    }
    Scratch scratch(tile.workspace);
    const OutlierSteps outliers(shape, narrowed.outliers(), scratch);
    std::optional<RunRows> runs;
    if (method == Method::kRuns) runs.emplace(tile, input, weights_, scratch);
    ForEachPanel(
        tile, weights_.panel_count, shape.positions() * weights_.steps * kStepBytes,
        [&](int64_t index) HWY_ATTR {
          const int64_t columns = std::min(shape.channels() - index * kPanelColumns, kPanelColumns);
          const FoursTask task{
              .input = input,
              .rows = shape.positions(),
              .depth = shape.depth(),
              .panel = PanelOf(weights_, index),
              .heavy_inputs = &weights_.heavy_inputs[weights_.first_heavy_input[index]],
              // Masked stores are slow, and a lone panel's rows can overwrite each other's ends.
              .columns = weights_.panel_count == 1 ? RoundUp(columns, kSumLanes) : columns,
              .sums = tile.sums + index * kPanelColumns,
              .stride = shape.channels()};
          if (runs) {
            runs->MultiplyPanel(index, columns, task.sums);
          } else if (in_fours) {
            MultiplyPanelInFours<true>(task, weights_, index);
          } else {
            MultiplyPanelInFours<false>(task, weights_, index);
          }
          outliers.Add(task.panel, columns, task.sums);
        });
    return true;
  }

  Acc16Weights weights_;
  bool pairs_always_fit_;
  double fours_cost_;
};

PackedKernelPtr MakeAcc16(const ProductShape& shape, const WeightRows& rows) {
  return std::make_unique<Acc16Kernel>(shape, rows);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeAcc16);

PackedKernelPtr MakeAcc16ForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeAcc16)(shape, rows);
}

bool Acc16CanSum(const ProductShape& shape, const WeightRows& /*rows*/) {
  // Offsets within a panel have 32 bits.
  return shape.groups == 1 && shape.window.taps() == 1 && shape.depth() > 0 &&
         shape.depth() < 1 << 26;
}

// SSE2 has no instruction for a pair of products.
bool Acc16SuitsCpu(const onednn::Isa& isa) { return isa.saturates && isa.vector_bits >= 256; }

bool Acc16Gains(const ProductShape& shape, const WeightRows& /*rows*/) {
  return HWY_NAMESPACE::kFoursCost * HWY_NAMESPACE::CountProducts(shape) < OneDnnCost(shape);
}

}  // namespace

const SumKernel& GemmU8S8Acc16() {
  static constexpr SumKernel kKernel{.name = "gemm_u8s8_acc16",
                                     .exactness = "input window + outliers",
                                     .can_sum = Acc16CanSum,
                                     .suits_cpu = Acc16SuitsCpu,
                                     .gains = Acc16Gains,
                                     .pack = MakeAcc16ForThisCpu,
                                     .can_stand_alone = true};
  return kKernel;
}

}  // namespace octavo::product
#endif
