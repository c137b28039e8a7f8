// oneDNN's bare u8 × s8 convolution: the general kernel, and the only one that uses AMX.
//
// Exact: VNNI adds its products in int32. Without it oneDNN adds pairs of them in saturating int16,
// which is safe with weights within ±64; with others the inputs are narrowed as in outliers.h. The
// results pass through float32, so where the weights allow a sum of 2^24 they are checked, and a
// tile that reaches it is passed on.
//
// oneDNN generates code for each size. The first few tiles of a product get their own, which serves
// a model of fixed shapes. Any other is unfolded, and covered by matrices of a few fixed heights.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <list>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/synchronization/mutex.h"
#include "kernels/onednn/tile_convolution.h"
#include "kernels/parallel.h"
#include "kernels/product/costs.h"
#include "kernels/product/gather.h"
#include "kernels/product/outliers.h"
#include "kernels/product/sum_kernel.h"

namespace octavo::product {
namespace {

using onednn::DetectIsa;
using onednn::TileConvolution;

// A matrix loses little to the fixed heights, and a window has to be unfolded for them.
constexpr int kFittedMatrices = 4;
constexpr int kFittedWindows = 12;
constexpr int64_t kMaxHeight = 256;
// Its code grows with the window, and so does the time to generate it.
constexpr int64_t kMaxTaps = 1024;

// A call cannot be stopped. This many take about 10 ms, and still repay reading large weights.
int64_t MaxProductsPerCall() {
  const onednn::Isa& isa = DetectIsa();
  return (int64_t{isa.vector_bits} << 21) * (isa.saturates ? 1 : 2);
}

// The greatest of 1, 2, 3, 4, 6, 8, 12, 16, 24 ... kMaxHeight that is at most `rows`.
int64_t HeightWithin(int64_t rows) {
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(rows, kMaxHeight)));
  return std::min(rows, kMaxHeight) & (power | power >> 1);
}

ProductShape Matrix(const ProductShape& tile, int64_t rows) {
  return {.batch = rows,
          .groups = tile.groups,
          .group_inputs = tile.depth(),
          .group_outputs = tile.group_outputs};
}

// One product's primitives, each with the weights in its layout. Finding one takes no lock.
class Primitives {
 public:
  struct Entry {
    int threads;
    int64_t batch;
    std::array<WindowAxis, 3> axes;
    // Null if oneDNN has no generated kernel.
    std::unique_ptr<const TileConvolution> convolution;
    std::shared_ptr<const AlignedBuffer> weights;
    const Entry* older;
  };

  explicit Primitives(const int8_t* rows) : rows_(rows) {}

  bool empty() const { return newest_.load(std::memory_order_relaxed) == nullptr; }

  // Null if it is new, and there are enough already.
  const Entry* Fitted(const ProductShape& tile) const {
    const int most = tile.window.taps() == 1 ? kFittedMatrices : kFittedWindows;
    const bool is_full = fitted_.load(std::memory_order_relaxed) >= most;
    if (const Entry* entry = Find(tile); entry != nullptr || is_full) return entry;
    ++fitted_;
    return &Make(tile);
  }

  const Entry& OfFixedHeight(const ProductShape& matrix) const {
    const Entry* entry = Find(matrix);
    return entry != nullptr ? *entry : Make(matrix);
  }

 private:
  const Entry* Find(const ProductShape& tile) const {
    const int threads = KernelThreads();
    const Entry* entry = newest_.load(std::memory_order_acquire);
    while (entry != nullptr && (entry->batch != tile.batch || entry->threads != threads ||
                                entry->axes != tile.window.axes)) {
      entry = entry->older;
    }
    return entry;
  }

  const Entry& Make(const ProductShape& tile) const {
    const absl::MutexLock lock(mutex_);
    if (const Entry* entry = Find(tile)) return *entry;
    const WeightsScope weights;
    Entry entry{KernelThreads(), tile.batch,    tile.window.axes, TileConvolution::Create(tile),
                nullptr,         newest_.load()};
    if (entry.convolution != nullptr) {
      const auto alike = std::ranges::find_if(entries_, [&](const Entry& other) {
        return other.convolution != nullptr && other.convolution->PacksLike(*entry.convolution);
      });
      entry.weights = alike != entries_.end()
                          ? alike->weights
                          : std::make_shared<AlignedBuffer>(entry.convolution->Pack(rows_));
    }
    newest_.store(&entries_.emplace_back(std::move(entry)), std::memory_order_release);
    return entries_.back();
  }

  const int8_t* rows_;
  mutable absl::Mutex mutex_;
  mutable std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  mutable std::atomic<const Entry*> newest_ = nullptr;
  mutable std::atomic<int> fitted_ = 0;
};

class OneDnnKernel final : public PackedKernel {
 public:
  OneDnnKernel(const WeightRows& rows, bool corrects)
      : rows_(rows),
        narrows_(corrects && DetectIsa().saturates && !rows.is_reduced_range),
        checks_(corrects && rows.sum_bound >= 1 << 24),
        corrects_(corrects),
        primitives_(rows.rows) {}

  bool Sum(const Tile& tile) const override {
    const size_t limit = OutlierLimit(tile.shape, Int16Cost(tile.shape) - OneDnnCost(tile.shape));
    if (narrows_ && tile.has_many_outliers) return false;
    // The first primitive takes a copy of the weights, which data that is always dense would waste.
    if (narrows_ && primitives_.empty() &&
        NarrowedTile(tile, tile.shape.group_inputs % 2 == 0).Split(limit) == nullptr) {
      return false;
    }
    const Cover cover = FindCover(tile.shape);
    if (cover.calls.empty()) return false;
    const bool knows_pairs = tile.shape.group_inputs % 2 == 0 &&
                             std::ranges::all_of(cover.calls, [](const Primitives::Entry* call) {
                               return call->convolution->pairs_neighbours();
                             });
    NarrowedTile narrowed(tile, knows_pairs);
    const uint8_t* input = narrows_ ? narrowed.Split(limit) : tile.input;
    if (input == nullptr) return false;
    Multiply(tile, input, cover);
    const auto count = static_cast<size_t>(tile.shape.positions() * tile.shape.channels());
    if (checks_ && !IsStopped(tile.stop) && !SurvivedFloat({tile.sums, count})) return false;
    if (narrows_) narrowed.Repair(rows_);
    return true;
  }

  bool Prepare(const ProductShape& tile, Description& description) const override {
    const Cover cover = FindCover(tile);
    if (cover.calls.empty()) return false;
    description.implementation += " " + cover.calls.front()->convolution->name();
    if (corrects_ && !narrows_) {
      description.exactness = DetectIsa().saturates ? "7-bit weights" : "VNNI";
    }
    return true;
  }

 private:
  // The calls that make up a tile: none if oneDNN cannot.
  struct Cover {
    absl::InlinedVector<const Primitives::Entry*, 8> calls;
    bool is_fitted = false;
  };

  Cover FindCover(const ProductShape& tile) const {
    const int64_t max_rows =
        std::max<int64_t>(MaxProductsPerCall() / (tile.depth() * tile.channels()), 1);
    const bool has_one_tap = tile.window.taps() == 1;
    if (tile.positions() <= max_rows) {
      if (const auto* entry =
              primitives_.Fitted(has_one_tap ? Matrix(tile, tile.positions()) : tile)) {
        return entry->convolution == nullptr ? Cover() : Cover{{entry}, true};
      }
    }
    // Unfolded, it would have a matrix of one column for each channel.
    if (tile.IsDepthwise()) return {};
    Cover cover;
    for (int64_t rows = tile.positions(); rows > 0; rows -= cover.calls.back()->batch) {
      cover.calls.push_back(
          &primitives_.OfFixedHeight(Matrix(tile, HeightWithin(std::min(rows, max_rows)))));
      if (cover.calls.back()->convolution == nullptr) return {};
    }
    return cover;
  }

  static void Multiply(const Tile& tile, const uint8_t* input, const Cover& cover) {
    const ProductShape& shape = tile.shape;
    const auto run = [&](const Primitives::Entry* call, const uint8_t* from, int64_t position) {
      call->convolution->Run(from, *call->weights, tile.sums + position * shape.channels(),
                             tile.workspace);
    };
    if (cover.is_fitted) return run(cover.calls.front(), input, 0);

    const bool unfolds = shape.window.taps() > 1;
    const int64_t row_bytes = shape.depth() * shape.groups;
    Scratch scratch(tile.workspace);
    const std::span origins = FindOrigins(shape, scratch);
    const std::span runs = FindRuns(shape, scratch);
    uint8_t* const rows =
        scratch.Take<uint8_t>(unfolds ? cover.calls.front()->batch * row_bytes + kSlack : 0);
    int64_t position = 0;
    for (const Primitives::Entry* call : cover.calls) {
      if (position > 0 && IsStopped(tile.stop)) return;
      if (unfolds) Unfold(shape, input, origins.subspan(position, call->batch), runs, rows);
      run(call, unfolds ? rows : input + position * row_bytes, position);
      position += call->batch;
    }
  }

  const WeightRows& rows_;
  bool narrows_;
  bool checks_;
  bool corrects_;
  Primitives primitives_;
};

bool OneDnnCanSum(const ProductShape& shape, const WeightRows& /*rows*/) {
  return shape.depth() > 0 && shape.window.taps() <= kMaxTaps;
}

// Our own depthwise kernels need no narrowing, and no second pass for zero points.
bool OneDnnGains(const ProductShape& shape, const WeightRows& rows) {
  return !shape.IsDepthwise() || (!DetectIsa().saturates && rows.zero_points.empty());
}

// Its direct kernels are slow with few input channels and, without VNNI, with strides.
BandRule OneDnnBands(const ProductShape& shape) {
  const onednn::Isa& isa = DetectIsa();
  const bool is_strided = shape.window.axes[2].stride > 1 && isa.saturates;
  // The copy is lost in the products, and lets gemm_u8s8_acc16 take them.
  const bool is_wide = shape.group_outputs >= 256 && isa.saturates && isa.vector_bits == 256;
  BandRule rule = DefaultBandRule(shape);
  rule.unfold = shape.groups == 1 && shape.window.taps() > 1 && shape.depth() <= 1 << 13 &&
                (shape.group_inputs < 8 || is_strided || is_wide);
  return rule;
}

template <bool kCorrects>
PackedKernelPtr PackOneDnn(const ProductShape& /*shape*/, const WeightRows& rows) {
  return std::make_unique<OneDnnKernel>(rows, kCorrects);
}

}  // namespace

const SumKernel& ConvU8S8OneDnn() {
  static constexpr SumKernel kKernel{.name = "conv_u8s8_onednn",
                                     .exactness = "input window + outliers",
                                     .can_sum = OneDnnCanSum,
                                     .gains = OneDnnGains,
                                     .bands = OneDnnBands,
                                     .pack = PackOneDnn<true>,
                                     .set_up = SetUp::kCodeGeneration};
  return kKernel;
}

const SumKernel& UncorrectedOneDnn() {
  static constexpr SumKernel kKernel{.name = "conv_u8s8_onednn_uncorrected",
                                     .exactness = "none",
                                     .can_sum =
                                         [](const ProductShape& shape, const WeightRows& rows) {
                                           return OneDnnCanSum(shape, rows) &&
                                                  OneDnnGains(shape, rows);
                                         },
                                     .bands = OneDnnBands,
                                     .pack = PackOneDnn<false>,
                                     .set_up = SetUp::kCodeGeneration};
  return kKernel;
}

}  // namespace octavo::product
