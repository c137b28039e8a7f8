// A matrix product for CPUs without VNNI that adds many products in int16 before widening, where
// oneDNN adds two. It takes from 2 to 2.5 instructions per vector of products, and oneDNN 3.
//
// Exact, in runs: each pair of products fits int16, as the inputs are narrowed (outliers.h) or the
// weights have 7 bits. Pairs are added modulo 2^16, and the input's zero point is taken off. The
// total is then Σ (x - zero point) * w, which is at most ‖x - zero point‖ * ‖w‖ in size. These
// norms are known for each stretch of 32 inputs, and a run ends before their products add up to
// 2^15. A stretch that passes that by itself is widened pair by pair.
//
// Exact, in fours, where runs would be short: with inputs of at most 128, four products fit int16
// if their positive weights add up to at most 255, and their negative ones to at least -256. The
// rare weights that do not are trimmed, and what was cut off is added one product at a time.

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "kernels/product/acc16_halves.h"
#include "kernels/product/acc16_weights.h"
#include "kernels/product/costs.h"
#include "kernels/product/outliers.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/gemm_u8s8_acc16.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/acc16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

constexpr int64_t kStretchInputs = 4 * kStretchSteps;
// Stands for any norm that is too large to measure.
constexpr uint16_t kHugeNorm = 1 << 15;
// Fewer rows wait for the weights to come from memory anyway.
constexpr int64_t kLeastRowsForRuns = 3;
constexpr int kRowsInFours = 4;

enum class Method : uint8_t { kFours, kRuns };

HWY_INLINE Pairs PairSums(hn::Vec<QuadInputTag> inputs, const int8_t* weights) {
  return hn::SatWidenMulPairwiseAdd(PairTag(), inputs, hn::Load(QuadWeightTag(), weights));
}

HWY_INLINE hn::Vec<SumTag> Widened(Pairs pairs) {
  return hn::WidenMulPairwiseAdd(SumTag(), pairs, hn::Set(PairTag(), 1));
}

// The largest norm that any lane of one stretch has in these rows.
HWY_INLINE uint16_t InputNorm(const uint8_t* input, int64_t depth, int64_t count,
                              std::span<const uint32_t> centres) {
  const hn::CappedTag<uint8_t, kStretchInputs> d;
  const hn::Repartition<int16_t, decltype(d)> wide;
  const hn::Full128<int16_t> narrow;
  const hn::Full128<int32_t> lanes;
  auto largest = hn::Zero(narrow);
  for (size_t row = 0; row < centres.size(); ++row, input += depth) {
    const auto centre = hn::Set(d, static_cast<uint8_t>(centres[row]));
    const auto half_squares = [&](int64_t i) HWY_ATTR {
      const auto x = count == kStretchInputs
                         ? hn::LoadU(d, input + i)
                         : hn::LoadNOr(centre, d, input + i, std::max<int64_t>(count - i, 0));
      const auto size = hn::Or(hn::SaturatedSub(x, centre), hn::SaturatedSub(centre, x));
      const auto half = hn::Min(hn::AverageRound(size, hn::Zero(d)), hn::Set(d, 127));
      return hn::SatWidenMulPairwiseAdd(wide, size,
                                        hn::BitCast(hn::RebindToSigned<decltype(d)>(), half));
    };
#if HWY_TARGET <= HWY_AVX2
    const auto both = half_squares(0);
    auto sums = hn::SaturatedAdd(hn::LowerHalf(narrow, both), hn::UpperHalf(narrow, both));
#else
    auto sums = hn::SaturatedAdd(half_squares(0), half_squares(16));
#endif
    sums = hn::SaturatedAdd(sums, hn::BitCast(narrow, hn::Shuffle1032(hn::BitCast(lanes, sums))));
    sums = hn::SaturatedAdd(sums, hn::BitCast(narrow, hn::Shuffle2301(hn::BitCast(lanes, sums))));
    largest = hn::Max(largest, sums);
  }
  const int most = std::max(hn::GetLane(largest), hn::ExtractLane(largest, 1));
  // 255 * 127 is a little less than half of 255².
  return most == INT16_MAX ? kHugeNorm : NormAbove(2.01F * static_cast<float>(most));
}

// A few rows of a tile, and one panel.
struct RunTask {
  const uint8_t* input;
  int64_t depth;
  // For each row, its narrowed zero point in both halves.
  const uint32_t* centres;
  const uint16_t* input_norms;
  const int8_t* panel;
  const int16_t* totals;
  const uint16_t* weight_norms;
  int64_t steps;
  int64_t stretches;
  int32_t* sums;
  int64_t stride;
  // The blocks of one panel share the work of fetching the next.
  Prefetcher fetcher;

  int Bound(int64_t stretch) const { return input_norms[stretch] * weight_norms[stretch]; }
  HWY_INLINE Pairs TotalBefore(int64_t stretch, int64_t half) const {
    return hn::Load(PairTag(), totals + stretch * kVectorBytes + half * kPanelColumns);
  }
  HWY_INLINE Pairs Centre(int64_t row) const {
    return hn::BitCast(PairTag(), BroadcastFour(centres + row));
  }
};

// Adds steps [begin, end) of one row, with no bound on their size.
HWY_INLINE void AddPairByPair(const RunTask& task, int64_t row, int64_t begin, int64_t end,
                              hn::Vec<SumTag>& left, hn::Vec<SumTag>& right) {
  const uint8_t* input = task.input + row * task.depth;
  for (int64_t step = begin; step < end; ++step) {
    const auto inputs = BroadcastFour(input + 4 * step);
    const int8_t* weights = task.panel + step * kStepBytes;
    Accumulate(left, PairSums(inputs, weights), hn::Set(PairTag(), 1));
    Accumulate(right, PairSums(inputs, weights + kVectorBytes), hn::Set(PairTag(), 1));
  }
}

HWY_NOINLINE void AddLargeStretch(const RunTask& task, int64_t rows, int64_t stretch) {
  const SumTag d;
  for (int64_t row = 0; row < rows; ++row) {
    int32_t* sums = task.sums + row * task.stride;
    auto left = stretch == 0 ? hn::Zero(d) : hn::LoadU(d, sums);
    auto right = stretch == 0 ? hn::Zero(d) : hn::LoadU(d, sums + kSumLanes);
    const auto take_off_centre = [&](hn::Vec<SumTag>& sum, int64_t half) HWY_ATTR {
      Accumulate(sum, hn::Sub(task.TotalBefore(stretch, half), task.TotalBefore(stretch + 1, half)),
                 task.Centre(row));
    };
    take_off_centre(left, 0);
    take_off_centre(right, 1);
    AddPairByPair(task, row, stretch * kStretchSteps,
                  std::min((stretch + 1) * kStretchSteps, task.steps), left, right);
    hn::StoreU(left, d, sums);
    hn::StoreU(right, d, sums + kSumLanes);
  }
}

// Adds the run that starts with stretch `begin`, which leaves `room`, and returns its end.
template <int kRows, bool kHasOneCentre>
HWY_INLINE int64_t AddRun(RunTask& task, int64_t begin, int room) {
  Pairs left[kRows];
  Pairs right[kRows];
  const auto centre = [&](int row) HWY_ATTR { return task.Centre(kHasOneCentre ? 0 : row); };
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    left[r] = hn::Mul(task.TotalBefore(begin, 0), centre(r));
    right[r] = hn::Mul(task.TotalBefore(begin, 1), centre(r));
  }
  const int64_t depth = task.depth;
  const uint8_t* input = task.input + begin * kStretchInputs;
  const int8_t* weights = task.panel + begin * kStretchSteps * kStepBytes;
  const auto add_step = [&](int64_t step) HWY_ATTR {
    const auto left_weights = hn::Load(QuadWeightTag(), weights + step * kStepBytes);
    const auto right_weights =
        hn::Load(QuadWeightTag(), weights + step * kStepBytes + kVectorBytes);
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const auto inputs = BroadcastFour(input + r * depth + 4 * step);
      AddModulo(left[r], hn::SatWidenMulPairwiseAdd(PairTag(), inputs, left_weights));
      AddModulo(right[r], hn::SatWidenMulPairwiseAdd(PairTag(), inputs, right_weights));
    }
  };
  Prefetcher fetcher = task.fetcher;
  int64_t end = begin;
  // One branch for each stretch, since the end of a run is hard to predict.
  do {
    if (const int64_t steps = task.steps - end * kStretchSteps; steps < kStretchSteps) {
      for (int64_t step = 0; step < steps; ++step) add_step(step);
    } else {
      HWY_UNROLL(8)
      for (int64_t step = 0; step < kStretchSteps; ++step) {
        if (step % 2 == 0) fetcher.Step();
        add_step(step);
      }
    }
    input += kStretchInputs;
    weights += kStretchSteps * kStepBytes;
  } while (++end < task.stretches && (room -= task.Bound(end)) >= 0);
  task.fetcher = fetcher;

  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    left[r] = hn::Sub(left[r], hn::Mul(task.TotalBefore(end, 0), centre(r)));
    right[r] = hn::Sub(right[r], hn::Mul(task.TotalBefore(end, 1), centre(r)));
  }
  const auto store = [&, first = task.sums, stride = task.stride](auto finish) HWY_ATTR {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      int32_t* sums = first + r * stride;
      hn::StoreU(finish(Widened(left[r]), sums), SumTag(), sums);
      hn::StoreU(finish(Widened(right[r]), sums + kSumLanes), SumTag(), sums + kSumLanes);
    }
  };
  if (begin == 0) {
    store([](auto run, const int32_t*) HWY_ATTR { return run; });
  } else {
    store([](auto run, const int32_t* sums)
              HWY_ATTR { return hn::Add(run, hn::LoadU(SumTag(), sums)); });
  }
  return end;
}

template <int kRows, bool kHasOneCentre>
HWY_NOINLINE HWY_FLATTEN void MultiplyRuns(RunTask& task) {
  for (int64_t stretch = 0; stretch < task.stretches;) {
    if (const int room = INT16_MAX - task.Bound(stretch); room >= 0) {
      stretch = AddRun<kRows, kHasOneCentre>(task, stretch, room);
    } else {
      AddLargeStretch(task, kRows, stretch++);
    }
  }
}

template <int kRows, typename Fetcher>
HWY_INLINE void MultiplyFours(const uint8_t* input, int64_t depth, const int8_t* panel,
                              int64_t columns, int32_t* sums, int64_t stride, Fetcher& fetcher) {
  hn::Vec<SumTag> left[kRows];
  hn::Vec<SumTag> right[kRows];
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) left[r] = right[r] = hn::Zero(SumTag());
  for (const uint8_t* const end = input + depth; input < end; input += 8, panel += 2 * kStepBytes) {
    fetcher.Step();
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      const auto a = BroadcastFour(input + r * depth);
      const auto b = BroadcastFour(input + r * depth + 4);
      const auto fours = [&](const int8_t* weights) HWY_ATTR {
        return hn::Add(PairSums(a, weights), PairSums(b, weights + kStepBytes));
      };
      Accumulate(left[r], fours(panel), hn::Set(PairTag(), 1));
      Accumulate(right[r], fours(panel + kVectorBytes), hn::Set(PairTag(), 1));
    }
  }
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) StorePanelRow(left[r], right[r], columns, sums + r * stride);
}

template <typename Fetcher>
HWY_NOINLINE void MultiplyPanelInFours(const RunTask& task, int64_t rows, int64_t columns,
                                       Fetcher fetcher) {
  const uint8_t* input = task.input;
  int32_t* sums = task.sums;
  const auto [depth, stride, panel] = std::tuple(task.depth, task.stride, task.panel);
  for (; rows >= kRowsInFours; rows -= kRowsInFours) {
    MultiplyFours<kRowsInFours>(input, depth, panel, columns, sums, stride, fetcher);
    input += kRowsInFours * depth;
    sums += kRowsInFours * stride;
  }
  for (; rows > 0; --rows, input += depth, sums += stride) {
    MultiplyFours<1>(input, depth, panel, columns, sums, stride, fetcher);
  }
}

// An outlier as a step of its own: the size of its excess in its place among four bytes.
struct OutlierStep {
  uint32_t inputs;
  // ±1 in both halves.
  uint32_t sign;
  uint32_t weights_offset;
};

// One tile's rows, in blocks of nearly equal size, as every panel reads them.
class RunTile {
 public:
  RunTile(const Tile& tile, const uint8_t* input, const Acc16Weights& weights, Method method,
          Scratch& scratch)
      : tile_(tile),
        method_(method),
        weights_(weights),
        input_(input),
        rows_(tile.shape.positions()),
        depth_(tile.shape.depth()),
        channels_(tile.shape.channels()) {
    if (method != Method::kRuns) return;
    centres_ = scratch.Take<uint32_t>(rows_);
    for (Segment& segment : tile.segments) {
      std::fill(centres_ + segment.begin, centres_ + segment.end,
                (segment.zero_point - segment.floor) * 0x10001);
      segment.floor = segment.zero_point;
    }
    const int64_t count = CeilDiv(rows_, kBlockRows);
    blocks_ = {scratch.Take<Block>(count), static_cast<size_t>(count)};
    uint16_t* norms = norms_ = scratch.Take<uint16_t>(count * weights.stretches);
    for (int64_t i = 0, row = 0; i < count; row += blocks_[i++].rows) {
      const std::span<const uint32_t> centres(centres_ + row,
                                              rows_ / count + (i < rows_ % count ? 1 : 0));
      blocks_[i] = {FindMultiply(centres), std::ssize(centres)};
      for (int64_t k = 0; k < depth_; k += kStretchInputs) {
        *norms++ = InputNorm(input + row * depth_ + k, depth_, std::min(depth_ - k, kStretchInputs),
                             centres);
      }
    }
  }

  // `outliers` are in the order of the tile.
  void SetOutliers(std::span<const Outlier> outliers, Scratch& scratch) {
    if (outliers.empty()) return;
    OutlierStep* step = outlier_steps_ = scratch.Take<OutlierStep>(outliers.size());
    RowEnd* const ends = scratch.Take<RowEnd>(std::min<size_t>(outliers.size(), rows_));
    size_t count = 0;
    uint32_t row_start = 0;
    for (const Outlier& outlier : outliers) {
      if (count == 0 || outlier.index - row_start >= depth_) {
        ends[count++].row = outlier.index / static_cast<uint32_t>(depth_);
        row_start = ends[count - 1].row * depth_;
      }
      const uint32_t k = outlier.index - row_start;
      *step++ = {static_cast<uint32_t>(std::abs(outlier.excess)) << k % 4 * 8,
                 outlier.excess < 0 ? 0xFFFFFFFF : 0x10001,
                 static_cast<uint32_t>(k / 4 * kStepBytes)};
      ends[count - 1].end = step;
    }
    outlier_rows_ = {ends, count};
  }

  void MultiplyPanel(int64_t index) const {
    const int64_t panel_bytes = weights_.steps * kStepBytes;
    const int8_t* panel = weights_.panels.data<int8_t>() + index * panel_bytes;
    int32_t* const sums = tile_.sums + index * kPanelColumns;
    const int64_t columns = std::min(channels_ - index * kPanelColumns, kPanelColumns);
    RunTask task{
        .input = input_,
        .depth = depth_,
        .centres = centres_,
        .input_norms = norms_,
        .panel = panel,
        .totals = weights_.totals.data<int16_t>() + index * (weights_.stretches + 1) * kVectorBytes,
        .weight_norms = weights_.norms.data<uint16_t>() + index * weights_.stretches,
        .steps = weights_.steps,
        .stretches = weights_.stretches,
        .sums = sums,
        .stride = channels_};
    // Each fetch is two steps after the one before.
    const auto fetcher = [&](int64_t blocks) {
      return Prefetcher{reinterpret_cast<const char*>(panel) + panel_bytes,
                        std::min<int64_t>(CeilDiv(2 * kStepBytes, blocks), kAlignment)};
    };
    const int64_t blocks_of_four = CeilDiv(rows_, kRowsInFours);
    if (method_ == Method::kRuns) {
      task.fetcher = fetcher(std::ssize(blocks_));
      MultiplyBlocks(task, columns, sums);
    } else if (blocks_of_four == 1 || blocks_of_four > 16 || depth_ < 128) {
      MultiplyPanelInFours(task, rows_, columns, NoPrefetcher());
    } else {
      MultiplyPanelInFours(task, rows_, columns, fetcher(blocks_of_four));
    }
    AddOutlierSteps(panel, columns, sums);
  }

 private:
  using Multiply = void (*)(RunTask&);
  struct Block {
    Multiply multiply;
    int64_t rows;
  };
  struct RowEnd {
    int64_t row;
    const OutlierStep* end;
  };

  static Multiply FindMultiply(std::span<const uint32_t> centres) {
    static constexpr Multiply kForms[2][kBlockRows - kLeastRowsForRuns + 1] = {
        {MultiplyRuns<3, false>, MultiplyRuns<4, false>, MultiplyRuns<5, false>,
         MultiplyRuns<6, false>},
        {MultiplyRuns<3, true>, MultiplyRuns<4, true>, MultiplyRuns<5, true>,
         MultiplyRuns<6, true>}};
    const bool has_one_centre = std::ranges::count(centres, centres[0]) == std::ssize(centres);
    return kForms[has_one_centre ? 1 : 0][centres.size() - kLeastRowsForRuns];
  }

  void MultiplyBlocks(RunTask& task, int64_t columns, int32_t* sums) const {
    const SumTag d;
    const int64_t total_lanes = (task.stretches + 1) * kVectorBytes;
    for (int64_t i = 0; i < total_lanes; i += kAlignment / sizeof(int16_t)) {
      hwy::Prefetch(task.totals + total_lanes + i);
    }
    const bool is_whole = columns == kPanelColumns;
    HWY_ALIGN int32_t last_panel[kBlockRows * kPanelColumns];
    task.stride = is_whole ? channels_ : kPanelColumns;
    for (const Block& block : blocks_) {
      task.sums = is_whole ? sums : last_panel;
      block.multiply(task);
      for (int64_t row = 0; !is_whole && row < block.rows; ++row) {
        const int32_t* from = last_panel + row * kPanelColumns;
        StorePanelRow(hn::Load(d, from), hn::Load(d, from + kSumLanes), columns,
                      sums + row * channels_);
      }
      sums += block.rows * channels_;
      task.input += block.rows * depth_;
      task.centres += block.rows;
      task.input_norms += task.stretches;
    }
  }

  // While the panel is still in the first-level cache.
  void AddOutlierSteps(const int8_t* panel, int64_t columns, int32_t* sums) const {
    const SumTag d;
    const OutlierStep* step = outlier_steps_;
    for (const auto [row, end] : outlier_rows_) {
      int32_t* out = sums + row * channels_;
      const bool is_whole = columns == kPanelColumns;
      auto left = is_whole ? hn::LoadU(d, out) : hn::LoadN(d, out, columns);
      auto right = is_whole
                       ? hn::LoadU(d, out + kSumLanes)
                       : hn::LoadN(d, out + kSumLanes, std::max<int64_t>(columns - kSumLanes, 0));
      do {
        const auto inputs = BroadcastFour(&step->inputs);
        const Pairs sign = hn::BitCast(PairTag(), BroadcastFour(&step->sign));
        Accumulate(left, PairSums(inputs, panel + step->weights_offset), sign);
        Accumulate(right, PairSums(inputs, panel + step->weights_offset + kVectorBytes), sign);
      } while (++step != end);
      StorePanelRow(left, right, columns, out);
    }
  }

  const Tile& tile_;
  Method method_;
  const Acc16Weights& weights_;
  const uint8_t* input_;
  int64_t rows_;
  int64_t depth_;
  int64_t channels_;
  std::span<Block> blocks_;
  uint32_t* centres_ = nullptr;
  // [block, stretch]
  uint16_t* norms_ = nullptr;
  OutlierStep* outlier_steps_ = nullptr;
  std::span<const RowEnd> outlier_rows_;
};

double Acc16Cost(const ProductShape& tile, Method method = Method::kFours) {
  return (method == Method::kRuns ? 0.7 : 0.85) * tile.positions() * RoundUp(tile.depth(), 8) *
         RoundUp(tile.channels(), 16);
}

// Whether runs look to be long enough, from a few stretches spread over the tile.
bool RunsAreLong(const Tile& tile, const Acc16Weights& weights) {
  constexpr int64_t kSamples = 6;
  constexpr float kLeastStretches = 2.5;
  const int64_t depth = tile.shape.depth();
  const int64_t rows = std::min<int64_t>(tile.shape.positions(), kBlockRows);
  if (depth < 4 * kStretchInputs) return false;
  float bounds = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t first = (tile.shape.positions() - rows) * (2 * i + 1) / (2 * kSamples);
    const int64_t stretch = depth / kStretchInputs * (2 * i + 1) / (2 * kSamples);
    uint32_t centres[kBlockRows];
    for (int64_t row = 0; row < rows; ++row) {
      centres[row] =
          std::ranges::upper_bound(tile.segments, first + row, {}, &Segment::end)->zero_point;
    }
    const uint16_t norm = InputNorm(tile.input + first * depth + stretch * kStretchInputs, depth,
                                    kStretchInputs, std::span(centres, rows));
    bounds += std::min<float>(norm * weights.mean_norm, INT16_MAX);
  }
  return bounds * kLeastStretches < kSamples * INT16_MAX;
}

class Acc16Kernel final : public PackedKernel {
 public:
  Acc16Kernel(const ProductShape& shape, const WeightRows& rows)
      : weights_(PackAcc16(shape, rows.rows)),
        // It reads whole steps, and only a narrowed tile has slack after it.
        pairs_always_fit_(rows.is_reduced_range && shape.depth() % 8 == 0) {}

  bool Sum(const Tile& tile) const override {
    if (tile.shape.positions() < kLeastRowsForRuns) {
      SumInHalves(tile, weights_);
    } else if (!SumInRunsOrFours(tile)) {
      // With many rows, halves are a little slower than igemm_s16.
      if (!tile.is_forced && !tile.is_last) return false;
      SumInHalves(tile, weights_);
    }
    AddTrimmings(tile, weights_.trimmings);
    return true;
  }

  const void* weights() const override { return weights_.panels.data<std::byte>(); }

 private:
  bool SumInRunsOrFours(const Tile& tile) const {
    if (RunsAreLong(tile, weights_) && SumNarrowed(tile, Method::kRuns)) return true;
    return weights_.allows_fours && !tile.has_many_outliers && SumNarrowed(tile, Method::kFours);
  }

  // False if the outliers would cost too much.
  bool SumNarrowed(const Tile& tile, Method method) const {
    const ProductShape& shape = tile.shape;
    const bool in_fours = method == Method::kFours;
    NarrowedTile narrowed(tile, /*knows_pairs=*/!in_fours && shape.depth() % 2 == 0);
    const uint8_t* input = tile.input;
    if (in_fours || !pairs_always_fit_) {
      const bool has_rival = in_fours && !tile.is_last;
      const double next_best =
          has_rival ? std::min(OneDnnCost(shape), Int16Cost(shape)) : Int16Cost(shape);
      input = narrowed.Split(next_best - Acc16Cost(shape, method));
      if (input == nullptr) return false;
      narrowed.SetFloors();
    }
    Scratch scratch(tile.workspace);
    RunTile rows(tile, input, weights_, method, scratch);
    rows.SetOutliers(narrowed.outliers(), scratch);
    ForEachPanel(tile, weights_.panel_count, shape.positions() * weights_.steps * kStepBytes,
                 [&](int64_t index) HWY_ATTR { rows.MultiplyPanel(index); });
    return true;
  }

  Acc16Weights weights_;
  bool pairs_always_fit_;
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
  return HWY_NAMESPACE::Acc16Cost(shape) < OneDnnCost(shape);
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
