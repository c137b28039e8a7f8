// A matrix product for AVX2 without VNNI, in five instructions per 64 products where oneDNN takes
// six: it adds four products in int16 before widening, and not two.
//
// Exact: with inputs of at most 128 (see outliers.h) the four fit if their positive weights add up
// to at most 255, and their negative ones to at least -256. In trained weights nearly all do. The
// rest are trimmed, and what was cut off is added one product at a time.

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "kernels/product/costs.h"
#include "kernels/product/outliers.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/gemm_u7s8_avx2.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

using QuadInputTag = hn::Repartition<uint8_t, SumTag>;
using QuadWeightTag = hn::Repartition<int8_t, SumTag>;

// A panel is [step, half, column, 4]. One int16 lane gets rows {0, 1, 4, 5} of a step, and its
// neighbour rows {2, 3, 6, 7}.
constexpr int64_t kStepRows = 8;
constexpr int64_t kStepBytes = kStepRows * kPanelColumns;
constexpr int64_t kWeightsPerTrimming = 1000;

double GemmU7Cost(const ProductShape& tile) {
  return 0.85 * tile.positions() * RoundUp(tile.depth(), 8) * RoundUp(tile.channels(), 16);
}

int64_t PlaceInStep(int64_t row, int64_t column) {
  return (row / 4 * kPanelColumns + column) * 4 + row % 4;
}

struct Trimming {
  int32_t row;
  int32_t channel;
  int32_t weight;
};

struct QuadWeights {
  AlignedBuffer panels;
  std::vector<Trimming> trimmings;
};

// `first` is where the step lies in the whole matrix.
void TrimStep(int8_t* step, Trimming first, std::vector<Trimming>& cuts) {
  for (int column = 0; column < kPanelColumns; ++column) {
    for (const int lane : {0, 2}) {
      int room_above = 255;
      int room_below = -256;
      for (const int row : {lane, lane + 1, lane + 4, lane + 5}) {
        int8_t& weight = step[PlaceInStep(row, column)];
        const int kept = std::clamp<int>(weight, room_below, room_above);
        if (kept != weight)
          cuts.push_back({first.row + row, first.channel + column, weight - kept});
        room_above -= std::max(kept, 0);
        room_below -= std::min(kept, 0);
        weight = static_cast<int8_t>(kept);
      }
    }
  }
}

HWY_INLINE bool NeedsTrimming(const int8_t* step) {
  const QuadWeightTag d;
  bool needs = false;
  for (const int64_t half : {int64_t{0}, kSumLanes}) {
    const auto a = hn::Load(d, step + PlaceInStep(0, half));
    const auto b = hn::Load(d, step + PlaceInStep(4, half));
    const auto total = [](auto x, auto y) HWY_ATTR {
      const auto ones = hn::Set(QuadInputTag(), 1);
      return hn::Add(hn::SatWidenMulPairwiseAdd(PairTag(), ones, x),
                     hn::SatWidenMulPairwiseAdd(PairTag(), ones, y));
    };
    const auto above = total(hn::Max(a, hn::Zero(d)), hn::Max(b, hn::Zero(d)));
    const auto below = hn::Sub(total(a, b), above);
    needs |= !hn::AllFalse(PairTag(), hn::Or(hn::Gt(above, hn::Set(PairTag(), 255)),
                                             hn::Lt(below, hn::Set(PairTag(), -256))));
  }
  return needs;
}

std::optional<QuadWeights> PackQuads(const ProductShape& tile, const int8_t* rows) {
  const int64_t depth = tile.depth();
  const int64_t channels = tile.channels();
  const int64_t panel_bytes = CeilDiv(depth, kStepRows) * kStepBytes;
  QuadWeights weights{AlignedBuffer(CeilDiv(channels, kPanelColumns) * panel_bytes)};
  for (int64_t k = 0; k < depth; k += kStepRows) {
    for (int64_t first = 0; first < channels; first += kPanelColumns) {
      int8_t* step =
          weights.panels.data<int8_t>() + first / kPanelColumns * panel_bytes + k * kPanelColumns;
      std::fill_n(step, kStepBytes, 0);
      const int64_t columns = std::min(kPanelColumns, channels - first);
      for (int64_t row = 0; row < std::min(kStepRows, depth - k); ++row) {
        const int8_t* source = rows + (k + row) * channels + first;
        int8_t* target = step + PlaceInStep(row, 0);
        for (int64_t c = 0; c < columns; ++c) target[4 * c] = source[c];
      }
      if (NeedsTrimming(step)) {
        TrimStep(step, {static_cast<int32_t>(k), static_cast<int32_t>(first)}, weights.trimmings);
      }
    }
    if (std::ssize(weights.trimmings) > 2 + depth * channels / kWeightsPerTrimming)
      return std::nullopt;
  }
  return weights;
}

HWY_INLINE hn::Vec<QuadInputTag> BroadcastFour(const uint8_t* bytes) {
  float four;
  std::memcpy(&four, bytes, sizeof four);
  return hn::BitCast(QuadInputTag(), hn::Set(hn::ScalableTag<float>(), four));
}

template <int kRows, typename Fetcher>
HWY_INLINE void MultiplyQuads(const uint8_t* input, int64_t depth, const int8_t* panel,
                              int64_t columns, int32_t* sums, int64_t stride, Fetcher& fetcher) {
  const SumTag d;
  hn::Vec<SumTag> left[kRows];
  hn::Vec<SumTag> right[kRows];
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) left[r] = right[r] = hn::Zero(d);
  for (const uint8_t* const end = input + depth; input < end;
       input += kStepRows, panel += kStepBytes) {
    fetcher.Step();
    fetcher.Step();
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      const auto a = BroadcastFour(input + r * depth);
      const auto b = BroadcastFour(input + r * depth + 4);
      const auto four_products = [&](int64_t column) HWY_ATTR {
        const auto times = [&](auto x, int64_t row) HWY_ATTR {
          return hn::SatWidenMulPairwiseAdd(
              PairTag(), x, hn::Load(QuadWeightTag(), panel + PlaceInStep(row, column)));
        };
        return hn::Add(times(a, 0), times(b, 4));
      };
      Accumulate(left[r], four_products(0), hn::Set(PairTag(), 1));
      Accumulate(right[r], four_products(kSumLanes), hn::Set(PairTag(), 1));
    }
  }
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) StorePanelRow(left[r], right[r], columns, sums + r * stride);
}

template <typename Fetcher>
HWY_NOINLINE void MultiplyQuadPanel(const uint8_t* input, int64_t count, int64_t depth,
                                    const int8_t* panel, int64_t columns, int32_t* sums,
                                    int64_t stride, Fetcher fetcher) {
  for (; count >= 4; count -= 4, input += 4 * depth, sums += 4 * stride) {
    MultiplyQuads<4>(input, depth, panel, columns, sums, stride, fetcher);
  }
  for (; count > 0; --count, input += depth, sums += stride) {
    MultiplyQuads<1>(input, depth, panel, columns, sums, stride, fetcher);
  }
}

void Multiply(const Tile& tile, const uint8_t* input, const QuadWeights& weights) {
  const int64_t positions = tile.shape.positions();
  const int64_t depth = tile.shape.depth();
  const int64_t channels = tile.shape.channels();
  int32_t* const sums = tile.sums;
  const int64_t panel_bytes = CeilDiv(depth, kStepRows) * kStepBytes;
  const int64_t blocks = CeilDiv(positions, 4);
  ForEachPanel(tile, CeilDiv(channels, kPanelColumns), positions * panel_bytes,
               [&](int64_t index) HWY_ATTR {
                 const int8_t* panel = weights.panels.data<int8_t>() + index * panel_bytes;
                 const int64_t first = index * kPanelColumns;
                 const auto multiply = [&](auto fetcher) HWY_ATTR {
                   MultiplyQuadPanel(input, positions, depth, panel, channels - first, sums + first,
                                     channels, fetcher);
                 };
                 if (blocks == 1 || blocks > 16 || depth < 128) {
                   multiply(NoPrefetcher());
                 } else {
                   multiply(Prefetcher{reinterpret_cast<const char*>(panel) + panel_bytes,
                                       CeilDiv(kStepBytes / 2, blocks)});
                 }
               });
  ForEachPanel(tile, positions, 32 * std::ssize(weights.trimmings), [&](int64_t p) {
    for (const Trimming& cut : weights.trimmings) {
      sums[p * channels + cut.channel] += input[p * depth + cut.row] * cut.weight;
    }
  });
}

class GemmU7Kernel final : public PackedKernel {
 public:
  GemmU7Kernel(QuadWeights weights, const WeightRows& rows)
      : weights_(std::move(weights)), rows_(rows) {}

  bool Sum(const Tile& tile) const override {
    const ProductShape& shape = tile.shape;
    NarrowedTile narrowed(tile, /*knows_pairs=*/false);
    const uint8_t* input =
        narrowed.Split(std::min(OneDnnCost(shape), Int16Cost(shape)) - GemmU7Cost(shape));
    if (input == nullptr) return false;
    Multiply(tile, input, weights_);
    narrowed.Repair(rows_);
    return true;
  }

 private:
  QuadWeights weights_;
  const WeightRows& rows_;
};

PackedKernelPtr MakeGemmU7(const ProductShape& shape, const WeightRows& rows) {
  std::optional<QuadWeights> weights = PackQuads(shape, rows.rows);
  return weights ? std::make_unique<GemmU7Kernel>(*std::move(weights), rows) : nullptr;
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeGemmU7);

PackedKernelPtr MakeGemmU7ForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeGemmU7)(shape, rows);
}

bool GemmU7CanSum(const ProductShape& shape, const WeightRows& /*rows*/) {
  return shape.groups == 1 && shape.window.taps() == 1 && shape.depth() > 0;
}

// Only there has it been measured against oneDNN.
bool GemmU7SuitsCpu(const onednn::Isa& isa) { return isa.saturates && isa.vector_bits == 256; }

bool GemmU7Gains(const ProductShape& shape, const WeightRows& /*rows*/) {
  return HWY_NAMESPACE::GemmU7Cost(shape) < OneDnnCost(shape);
}

}  // namespace

const SumKernel& GemmU7S8Avx2() {
  static constexpr SumKernel kKernel{.name = "gemm_u7s8_avx2",
                                     .exactness = "input window + outliers",
                                     .can_sum = GemmU7CanSum,
                                     .suits_cpu = GemmU7SuitsCpu,
                                     .gains = GemmU7Gains,
                                     .pack = MakeGemmU7ForThisCpu};
  return kKernel;
}

}  // namespace octavo::product
#endif
