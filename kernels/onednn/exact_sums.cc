#include "kernels/onednn/exact_sums.h"

#include <algorithm>

#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/depthwise_dots.h"
#include "kernels/cpu/depthwise_nibbles.h"
#include "kernels/cpu/dot_product.h"
#include "kernels/cpu/outliers.h"
#include "kernels/cpu/sparse_row.h"
#include "kernels/cpu/wide_product.h"
#include "kernels/cpu/winograd.h"
#include "kernels/onednn/isa.h"
#include "kernels/onednn/tile_convolution.h"
#include "kernels/parallel.h"

namespace octavo::onednn {
namespace {

constexpr size_t kMaxPrimitives = 32;

bool corrects = true;

// Costs in the time of one of oneDNN's products, as measured on AVX2.
constexpr double kCallCost = 200'000;
constexpr double kOutlierCost = 1000;
constexpr double kRowCost = 400;
constexpr double kRowElementCost = 5;
constexpr double kInt16ProductCost = 1.27;
constexpr double kQuadProductCost = 0.85;

double CountRows(const ProductShape& tile) {
  return static_cast<double>(tile.positions()) * tile.depth() * tile.groups;
}

double OneDnnCost(const ProductShape& tile) {
  return CountRows(tile) * tile.group_outputs + kCallCost;
}

double Int16Cost(const ProductShape& tile) {
  return CountRows(tile) * RoundUp(tile.group_outputs, 16) * kInt16ProductCost;
}

double QuadCost(const ProductShape& tile) {
  return kQuadProductCost * tile.positions() * RoundUp(tile.depth(), 8) *
         RoundUp(tile.channels(), 16);
}

// How many outliers use up a kernel's lead over the next best.
size_t OutlierLimit(const ProductShape& tile, double lead) {
  const double rows_per_outlier = CountRows(tile) / tile.input_count();
  return static_cast<size_t>(
      std::max(lead, 0.0) /
      (kOutlierCost + rows_per_outlier * (kRowCost + kRowElementCost * tile.group_outputs)));
}

// A tile within the window that a kernel needs, in the calling thread's own memory.
class NarrowedTile {
 public:
  NarrowedTile(const ProductShape& tile, std::span<Segment> segments, bool knows_pairs)
      : tile_(tile), segments_(segments), knows_pairs_(knows_pairs) {}

  // Null if there are more than `limit` outliers.
  const uint8_t* Split(const uint8_t* input, size_t limit) const {
    const int64_t count = tile_.input_count();
    const int64_t positions = tile_.positions();
    narrow_.Reserve(count + cpu::kSlack);
    outliers_.clear();
    const bool fits = std::ranges::all_of(segments_, [&](const Segment& segment) {
      return cpu::SplitOutliers(input, count * segment.begin / positions,
                                count * segment.end / positions, {segment.zero_point, knows_pairs_},
                                limit, narrow_.data<uint8_t>(), outliers_);
    });
    return fits ? narrow_.data<uint8_t>() : nullptr;
  }

  void Repair(const PackedWeights& weights, int32_t* sums) const {
    cpu::AddOutliers(tile_, outliers_, weights.rows().rows, sums);
    for (Segment& segment : segments_)
      segment.floor = cpu::InputWindow(segment.zero_point, knows_pairs_).floor;
  }

 private:
  inline static thread_local AlignedBuffer narrow_;
  inline static thread_local std::vector<cpu::Outlier> outliers_;

  const ProductShape& tile_;
  std::span<Segment> segments_;
  bool knows_pairs_;
};

// Only there has the kernel been measured against oneDNN.
bool PrefersQuads() { return DetectIsa().saturates && DetectIsa().vector_bits == 256; }

bool NeedsWindow(const PackedWeights* weights) {
  return corrects && DetectIsa().saturates &&
         (weights == nullptr || !weights->rows().is_reduced_range);
}

// oneDNN's direct kernels are slow with few input channels and, without VNNI, with strides.
bool GainsByUnfolding(const ProductShape& shape) {
  const bool is_strided = shape.window.axes[2].stride > 1 && DetectIsa().saturates;
  // The copy is lost in the products, and lets the quad kernel take them.
  const bool is_wide = shape.group_outputs >= 256 && PrefersQuads();
  return shape.groups == 1 && shape.window.taps() > 1 && shape.depth() <= 1 << 13 &&
         (shape.group_inputs < 8 || is_strided || is_wide);
}

}  // namespace

void TurnOffCorrections() { corrects = false; }

ExactSums::ExactSums(SumMethod method) : method_(method) {
  // Settles the vector width, on which our own packed layouts depend.
  DetectIsa();
}

bool ExactSums::UsesDots(const ProductShape& shape, const PackedWeights* weights) const {
  const bool suits = shape.IsDepthwise()
                         ? weights != nullptr && cpu::SuitsDepthwiseDots(shape, weights->rows())
                         : cpu::SuitsDots(shape);
  if (method_ != SumMethod::kFastest) return suits && method_ == SumMethod::kDots;
  // Only oneDNN uses AMX, which does nothing for a depthwise layer.
  return suits && DetectIsa().runs_own_vnni && (shape.IsDepthwise() || !DetectIsa().has_amx);
}

bool ExactSums::UsesOwnDepthwise(const ProductShape& tile, const PackedWeights* weights) const {
  if (!tile.IsDepthwise() || method_ == SumMethod::kOneDnn) return false;
  if (weights == nullptr || weights->rows().zero_points.empty()) {
    return DetectIsa().saturates || FindPrimitive(tile) == nullptr;
  }
  return std::ranges::all_of(weights->rows().zero_points,
                             [](int32_t zero) { return zero > -32000 && zero < 32000; });
}

bool ExactSums::UsesWinograd(const ProductShape& shape, const PackedWeights* weights) const {
  if (weights == nullptr || !cpu::SuitsWinograd(shape, weights->rows())) return false;
  if (method_ != SumMethod::kFastest) return method_ == SumMethod::kWinograd;
  // Its weights are eight times the size, and it needs patches enough to hide reading them.
  const int64_t patches = cpu::CountPatches(shape);
  const int64_t weights_per_tap = shape.group_inputs * shape.group_outputs;
  return DetectIsa().saturates && shape.group_inputs >= 8 && 7 * patches <= shape.positions() &&
         weights_per_tap <= std::min<int64_t>(patches, 16) << 13;
}

cpu::BandRule ExactSums::RuleFor(const ProductShape& shape, const PackedWeights* weights) const {
  if (shape.IsDepthwise()) return {.min_positions = 16, .min_positions_per_thread = 8};
  if (!UsesWinograd(shape, weights)) {
    const bool has_small_weights = shape.depth() * shape.channels() <= 320 << 10;
    return {.min_positions_per_thread = has_small_weights ? 20 : 32,
            .unfold = !UsesDots(shape, weights) && GainsByUnfolding(shape)};
  }
  return {.min_positions = 400, .min_positions_per_thread = 200, .lines = cpu::kWinogradPatch};
}

std::shared_ptr<const TileConvolution> ExactSums::FindPrimitive(const ProductShape& tile) const {
  if (method_ == SumMethod::kInt16 || tile.depth() == 0) return nullptr;
  const int threads = KernelThreads();
  const std::scoped_lock lock(mutex_);
  for (const Primitive& primitive : primitives_) {
    if (primitive.threads == threads && primitive.batch == tile.batch &&
        primitive.axes == tile.window.axes) {
      return primitive.convolution;
    }
  }
  if (primitives_.size() == kMaxPrimitives) primitives_.erase(primitives_.begin());
  primitives_.push_back({threads, tile.batch, tile.window.axes, TileConvolution::Create(tile)});
  return primitives_.back().convolution;
}

const cpu::QuadWeights* ExactSums::FindQuads(const ProductShape& tile,
                                             const PackedWeights* weights) const {
  if (weights == nullptr || tile.groups > 1 || tile.window.taps() > 1 || tile.depth() == 0)
    return nullptr;
  const bool gains =
      method_ == SumMethod::kFastest && PrefersQuads() && QuadCost(tile) < OneDnnCost(tile);
  return gains || method_ == SumMethod::kQuads ? weights->ForQuads(tile) : nullptr;
}

bool ExactSums::TrySparseRow(const ProductShape& tile, const uint8_t* input,
                             const PackedWeights& weights, std::span<Segment> segments,
                             int32_t* sums) const {
  const bool is_forced = method_ == SumMethod::kSparseRow;
  // Smaller weights stay in cache, and shorter rows are too brief a stream.
  const bool may_gain = method_ == SumMethod::kFastest && DetectIsa().runs_own_vnni &&
                        tile.depth() * tile.channels() >= 1 << 20 && tile.channels() >= 512;
  if (!(is_forced || may_gain) || !cpu::SuitsSparseRow(tile)) return false;
  const std::optional<uint8_t> floor = cpu::SparseRowProduct(
      tile, input, weights.rows().rows, is_forced ? tile.depth() : tile.depth() * 3 / 4, sums);
  if (floor) segments.front().floor = *floor;
  return floor.has_value();
}

bool ExactSums::TryQuads(const ProductShape& tile, const uint8_t* input,
                         const PackedWeights& weights, std::span<Segment> segments,
                         int32_t* sums) const {
  const cpu::QuadWeights* quads = FindQuads(tile, &weights);
  if (quads == nullptr) return false;
  if (!corrects && tile.depth() % 8 == 0) {
    cpu::QuadProduct(tile, input, *quads, sums);
    return true;
  }
  const NarrowedTile narrowed(tile, segments, /*knows_pairs=*/false);
  input = narrowed.Split(
      input,
      method_ == SumMethod::kQuads
          ? tile.input_count()
          : OutlierLimit(tile, std::min(OneDnnCost(tile), Int16Cost(tile)) - QuadCost(tile)));
  if (input == nullptr) return false;
  cpu::QuadProduct(tile, input, *quads, sums);
  narrowed.Repair(weights, sums);
  return true;
}

bool ExactSums::TryOneDnn(const ProductShape& tile, const uint8_t* input,
                          const PackedWeights& weights, std::span<Segment> segments,
                          int32_t* sums) const {
  const std::shared_ptr<const TileConvolution> convolution = FindPrimitive(tile);
  if (convolution == nullptr) return false;
  const bool needs_window = NeedsWindow(&weights);
  const NarrowedTile narrowed(tile, segments, convolution->pairs_neighbours());
  if (needs_window) {
    input = narrowed.Split(input, method_ == SumMethod::kOneDnn
                                      ? tile.input_count()
                                      : OutlierLimit(tile, Int16Cost(tile) - OneDnnCost(tile)));
    if (input == nullptr) return false;
  }
  convolution->Run(input, weights.For(*convolution), sums);
  // oneDNN's int32 results pass through float32.
  if (corrects && weights.rows().sum_bound >= 1 << 24 &&
      !cpu::SurvivedFloat({sums, static_cast<size_t>(tile.positions() * tile.channels())})) {
    return false;
  }
  if (needs_window) narrowed.Repair(weights, sums);
  return true;
}

void ExactSums::Multiply(const ProductShape& tile, const uint8_t* input,
                         const PackedWeights& weights, std::span<Segment> segments,
                         int32_t* sums) const {
  if (TrySparseRow(tile, input, weights, segments, sums)) return;
  if (UsesWinograd(tile, &weights)) {
    cpu::WinogradProduct(tile, input, weights.ForWinograd(tile), sums);
    for (Segment& segment : segments) segment.floor = cpu::kWinogradFloor;
  } else if (UsesDots(tile, &weights)) {
    cpu::DotProduct(tile, input, weights.ForDots(tile), sums);
  } else if (!TryQuads(tile, input, weights, segments, sums) &&
             !TryOneDnn(tile, input, weights, segments, sums)) {
    cpu::WideProduct(tile, input, weights.ForWide(tile), sums);
  }
}

void ExactSums::Compute(const ProductShape& tile, const uint8_t* input,
                        const PackedWeights& weights, std::span<Segment> segments,
                        int32_t* sums) const {
  if (tile.IsDepthwise() && UsesDots(tile, &weights)) {
    cpu::DepthwiseDots(tile, input, weights.ForDots(tile), sums);
    return;
  }
  if (UsesOwnDepthwise(tile, &weights)) {
    const bool in_nibbles = cpu::SuitsNibbles(tile, weights.rows());
    (in_nibbles ? cpu::NibbleProduct : cpu::DepthwiseProduct)(tile, input,
                                                              weights.ForDepthwise(tile), sums);
    return;
  }
  Multiply(tile, input, weights, segments, sums);
  if (!weights.rows().zero_points.empty()) {
    cpu::SubtractWeightZeroPoints(tile, input, weights.rows(), sums);
  }
}

SumDescription ExactSums::Prepare(const ProductShape& tile, const PackedWeights* weights) const {
  const bool uses_dots = UsesDots(tile, weights);
  if (!uses_dots && UsesOwnDepthwise(tile, weights)) return {"int16 depthwise", "int16 products"};
  SumDescription description{"int16 panels", "int16 products"};
  if (UsesWinograd(tile, weights)) {
    weights->ForWinograd(tile);
    description.implementation = "int16 Winograd 4x4";
  } else if (uses_dots) {
    if (weights != nullptr) weights->ForDots(tile);
    description = {tile.IsDepthwise() ? "int8 depthwise dots" : "int8 dots", "VNNI"};
  } else if (FindQuads(tile, weights) != nullptr) {
    description = {"int8 quads", "input window + outliers"};
  } else if (const auto convolution = FindPrimitive(tile)) {
    if (weights != nullptr) weights->For(*convolution);
    description = {"oneDNN " + convolution->name(), NeedsWindow(weights) ? "input window + outliers"
                                                    : DetectIsa().saturates ? "7-bit weights"
                                                                            : "VNNI"};
  }
  if (weights != nullptr && !weights->rows().zero_points.empty()) {
    description.exactness += ", zero points by input sums";
  }
  return description;
}

}  // namespace octavo::onednn
