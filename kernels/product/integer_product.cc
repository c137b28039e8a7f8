#include "kernels/product/integer_product.h"

#include <algorithm>
#include <atomic>

#include "absl/container/inlined_vector.h"
#include "kernels/errors.h"
#include "kernels/parallel.h"
#include "kernels/product/bands.h"
#include "kernels/product/finisher.h"
#include "kernels/product/gather.h"
#include "kernels/reference/product.h"

namespace octavo::product {
namespace {

using Parts = std::span<const Part* const>;
using PartList = absl::InlinedVector<const Part*, 32>;

// While it lives, a product too small to repay waking other threads does not use them.
class ThreadLimit {
 public:
  explicit ThreadLimit(const ProductShape& shape) : threads_(KernelThreads()) {
    const double products = 1.0 * shape.positions() * shape.channels() * (shape.depth() + 16);
    is_lowered_ = threads_ > 1 && products < 1 << 20;
    if (is_lowered_) SetKernelThreads(1);
  }
  ~ThreadLimit() {
    if (is_lowered_) SetKernelThreads(threads_);
  }

 private:
  int threads_;
  bool is_lowered_;
};

// Says stop once each of its parts has.
class AllStopped final : public Stop {
 public:
  explicit AllStopped(Parts parts) : parts_(parts) {}

  absl::Status Check() const override {
    absl::Status reason;
    for (const Part* part : parts_) {
      reason = part->operands.stop == nullptr ? absl::OkStatus() : part->operands.stop->Check();
      if (reason.ok()) return reason;
    }
    has_said_so_.store(true, std::memory_order_relaxed);
    return reason;
  }
  bool has_said_so() const { return has_said_so_.load(std::memory_order_relaxed); }

 private:
  Parts parts_;
  mutable std::atomic<bool> has_said_so_ = false;
};

// How a band's input reaches its kernel.
enum class Feed : uint8_t {
  // Bands are cut from a stack of equal images, and padded.
  kImages,
  // And then unfolded.
  kUnfoldedImages,
  // Bands are cut from a list of all the parts' windows, each of which is copied out.
  kWindows,
};

// Parts as one product: its bands, and the kernel that they go to first.
struct Route {
  Feed feed;
  Bands bands;
  const Candidates* candidates;
  size_t chosen;

  ProductShape TileOf(const ProductShape& padded) const {
    return feed == Feed::kUnfoldedImages ? Unfolded(padded) : padded;
  }
};

BandRule RuleFor(const Candidates& candidates, const ProductShape& shape) {
  return candidates[candidates.Choose(shape)].bands(shape);
}

Route RouteWindows(const PackedWeights& weights, const ProductShape& unfolded, bool has_one_tap) {
  const Candidates& candidates = weights.candidates(/*unfolded=*/!has_one_tap);
  BandRule rule = RuleFor(candidates, unfolded);
  rule.unfold = true;
  const Bands bands(unfolded, rule, KernelThreads());
  return {Feed::kWindows, bands, &candidates, candidates.Choose(bands[0].padded)};
}

// With long strides or dilations, most of a padded tile is never read.
bool IsWasteful(const ProductShape& padded) {
  double bytes = static_cast<double>(padded.batch) * std::max<int64_t>(padded.input_channels(), 1);
  for (const WindowAxis& axis : padded.window.axes) bytes *= axis.input;
  const double read = 1.0 * padded.positions() * padded.depth() * padded.groups;
  return bytes > 16 << 20 || (bytes > 1 << 20 && bytes > 2 * read);
}

Route RouteImages(const PackedWeights& weights, const ProductShape& shape) {
  const bool has_one_tap = shape.window.taps() == 1;
  if (shape.window.IsPointwise()) return RouteWindows(weights, Unfolded(shape), has_one_tap);
  const BandRule rule = RuleFor(weights.candidates(false), shape);
  const Bands bands(shape, rule, KernelThreads());
  const ProductShape padded = bands[0].padded;
  if (IsWasteful(padded)) return RouteWindows(weights, Unfolded(shape), has_one_tap);
  const Candidates& candidates = weights.candidates(rule.unfold);
  return {rule.unfold ? Feed::kUnfoldedImages : Feed::kImages, bands, &candidates,
          candidates.Choose(rule.unfold ? Unfolded(padded) : padded)};
}

// One thread's share of the bands.
class BandRunner {
 public:
  // Part i has batch entries [starts[i], starts[i + 1]) of the route's shape.
  BandRunner(const WeightRows& rows, const Route& route, Parts parts,
             std::span<const int64_t> starts, Workspace& workspace)
      : route_(route),
        parts_(parts),
        starts_(starts),
        workspace_(workspace),
        scratch_(workspace),
        finisher_(rows, scratch_) {}

  absl::Status Run(int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const Band band = route_.bands[index];
      FindShares(band);
      if (shares_.empty()) {
        // The part that the band ends in is stopped, and may have many more.
        const size_t last = PartAt(band.start[0] + band.padded.batch - 1);
        index = std::max(index, route_.bands.IndexOf(starts_[last + 1]) - 1);
        continue;
      }
      ABSL_RETURN_IF_ERROR(RunBand(band));
    }
    return absl::OkStatus();
  }

 private:
  // Batch entries of the route's shape, counted from the part's own first.
  struct Share {
    int64_t first;
    int64_t count;
  };

  size_t PartAt(int64_t entry) const {
    return std::ranges::upper_bound(starts_, entry) - starts_.begin() - 1;
  }

  // Leaves stopped parts out.
  void FindShares(const Band& band) {
    sharers_.clear();
    shares_.clear();
    const int64_t end = band.start[0] + band.padded.batch;
    for (size_t i = PartAt(band.start[0]); starts_[i] < end; ++i) {
      if (IsStopped(parts_[i]->operands.stop)) continue;
      const int64_t first = std::max(band.start[0], starts_[i]);
      sharers_.push_back(parts_[i]);
      shares_.push_back({first - starts_[i], std::min(end, starts_[i + 1]) - first});
    }
  }

  const uint8_t* Gather(const Band& band, const ProductShape& padded, Scratch& scratch) const {
    const Part& first = *sharers_.front();
    const int64_t entry_bytes = padded.input_count() / padded.batch;
    if (shares_.size() == 1 && first.shape->window.IsPointwise() &&
        first.operands.input_type == DataType::kUint8) {
      return static_cast<const uint8_t*>(first.operands.input) + shares_[0].first * entry_bytes;
    }
    uint8_t* const tile = scratch.Take<uint8_t>(padded.input_count() + kSlack);
    uint8_t* next = tile;
    for (size_t i = 0; i < shares_.size(); next += shares_[i++].count * entry_bytes) {
      const auto& [shape, epilogue, operands] = *sharers_[i];
      if (route_.feed == Feed::kWindows) {
        GatherWindows(*shape, operands, shares_[i].first, shares_[i].count, next);
      } else {
        GatherImages(*shape, operands, band, shares_[i].first, shares_[i].count, next);
      }
    }
    if (route_.feed != Feed::kUnfoldedImages) return tile;
    uint8_t* const rows = scratch.Take<uint8_t>(padded.positions() * padded.depth() + kSlack);
    Scratch lists(workspace_);
    Unfold(padded, tile, FindOrigins(padded, lists), FindRuns(padded, lists), rows);
    return rows;
  }

  // Cuts the tile wherever the part, the zero point or the scale may change.
  void FindSegments(const Band& band) {
    segments_.clear();
    places_.clear();
    const int64_t entry_positions = route_.bands.shape().window.output_positions();
    const int64_t within_entry = band.first_position - band.start[0] * entry_positions;
    int64_t begin = 0;
    for (size_t i = 0; i < shares_.size(); ++i) {
      const ProductOperands& operands = sharers_[i]->operands;
      const int64_t total = sharers_[i]->shape->positions();
      const int64_t runs = std::max<int64_t>(
          {std::ssize(operands.input_zero_points), std::ssize(operands.input_scales), 1});
      const int64_t end = begin + shares_[i].count * band.padded.window.output_positions();
      for (int64_t position = shares_[i].first * entry_positions + within_entry; begin < end;) {
        const int64_t run = total / runs;
        const int64_t length = std::min(run - position % run, end - begin);
        const uint8_t zero_point =
            ValueFor<uint8_t>(operands.input_zero_points, position, total, 0) ^
            SignFlip(operands.input_type);
        segments_.push_back({begin, begin + length, zero_point});
        places_.push_back(
            {sharers_[i], position, ValueFor(operands.input_scales, position, total, 1.0F)});
        begin += length;
        position += length;
      }
    }
  }

  absl::Status RunBand(const Band& band) {
    ProductShape padded = band.padded;
    padded.batch = 0;
    for (const Share& share : shares_) padded.batch += share.count;
    FindSegments(band);

    Scratch scratch(workspace_);
    int32_t* const sums =
        scratch.Take<int32_t>(padded.positions() * padded.channels() + kSlack / sizeof(int32_t));
    const AllStopped stop(sharers_);
    route_.candidates->Sum(route_.chosen, {route_.TileOf(padded), Gather(band, padded, scratch),
                                           segments_, sums, workspace_, &stop});
    return stop.has_said_so() ? absl::OkStatus() : finisher_.Finish(sums, segments_, places_);
  }

  const Route& route_;
  Parts parts_;
  std::span<const int64_t> starts_;
  Workspace& workspace_;
  Scratch scratch_;
  Finisher finisher_;

  // Of the current band, in pairs.
  PartList sharers_;
  absl::InlinedVector<Share, 32> shares_;
  absl::InlinedVector<Segment, 32> segments_;
  absl::InlinedVector<Place, 32> places_;
};

// Runs parts as one product. Unless `as_windows`, their windows are equal.
absl::Status RunMerged(const PackedWeights& weights, Parts parts, bool as_windows,
                       Workspace& workspace) {
  ProductShape shape = as_windows ? Unfolded(*parts[0]->shape) : *parts[0]->shape;
  shape.batch = 0;
  for (const Part* part : parts) {
    shape.batch += as_windows ? part->shape->positions() : part->shape->batch;
  }
  const ThreadLimit limit(shape);
  const Route route = as_windows ? RouteWindows(weights, shape, parts[0]->shape->window.taps() == 1)
                                 : RouteImages(weights, shape);
  absl::InlinedVector<int64_t, 33> starts = {0};
  for (const Part* part : parts) {
    starts.push_back(starts.back() + (route.feed == Feed::kWindows ? part->shape->positions()
                                                                   : part->shape->batch));
  }
  return workspace.ParallelFor(route.bands.count(), 1, [&](int64_t begin, int64_t end) {
    return BandRunner(weights.rows(), route, parts, starts, workspace).Run(begin, end);
  });
}

// Too small to repay reading the weights, and a matrix or about to become one.
bool MergesAsWindows(const PackedWeights& weights, const ProductShape& shape) {
  const BandRule rule = RuleFor(weights.candidates(false), shape);
  return shape.positions() < rule.min_positions && (rule.unfold || shape.window.taps() == 1);
}

absl::Status RunInGroups(const PackedWeights& weights, PartList parts, Workspace& workspace) {
  PartList windows;
  const auto is_pointwise = [](const Part* part) { return part->shape->window.IsPointwise(); };
  if (std::ranges::all_of(parts, is_pointwise)) windows.swap(parts);
  for (auto first = parts.begin(); first != parts.end();) {
    const Window& window = (*first)->shape->window;
    const auto last = std::partition(first, parts.end(), [&](const Part* part) {
      return part->shape->window.axes == window.axes;
    });
    const Parts equal(first, last);
    first = last;
    ProductShape shape = *equal[0]->shape;
    for (const Part* part : equal.subspan(1)) shape.batch += part->shape->batch;
    if (equal.size() < parts.size() && MergesAsWindows(weights, shape)) {
      windows.insert(windows.end(), equal.begin(), equal.end());
    } else {
      ABSL_RETURN_IF_ERROR(RunMerged(weights, equal, /*as_windows=*/false, workspace));
    }
  }
  if (windows.empty()) return absl::OkStatus();
  return RunMerged(weights, windows, /*as_windows=*/true, workspace);
}

// Some input could take a sum out of int32, which takes more than 65,000 products.
bool NeedsInt64(const PackedWeights& weights) { return weights.rows().sum_bound > INT32_MAX; }

absl::Status RunInInt64(const WeightRows& rows, Parts parts) {
  for (const Part* part : parts) {
    const absl::Status status =
        reference::IntegerProduct(*part->shape, {DataType::kInt8, rows.rows, rows.zero_points},
                                  part->operands, *part->epilogue);
    if (!status.ok() && !IsStopped(part->operands.stop)) return status;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<const SumKernel*> ChooseKernel(const PackedWeights& weights,
                                              const ProductShape& shape) {
  const SumKernel* kernel = nullptr;
  if (NeedsInt64(weights)) return kernel;
  ABSL_RETURN_IF_ERROR(CatchFailures([&] {
    const ThreadLimit limit(shape);
    const Route route = RouteImages(weights, shape);
    kernel = &(*route.candidates)[route.candidates->Usual(route.chosen)];
    return absl::OkStatus();
  }));
  return kernel;
}

absl::StatusOr<Description> Prepare(const PackedWeights& weights, const ProductShape& shape) {
  if (NeedsInt64(weights)) return Description{"conv_s64", "int64 sums, checked for overflow"};
  Description description;
  ABSL_RETURN_IF_ERROR(CatchFailures([&] {
    const ThreadLimit limit(shape);
    const Route route = RouteImages(weights, shape);
    // In a loop like Run's, so that oneDNN makes its primitive for as many threads as it will get.
    return Workspace().ParallelFor(route.bands.count(), 1, [&](int64_t begin, int64_t /*end*/) {
      if (begin == 0) {
        description = route.candidates->Prepare(route.chosen, route.TileOf(route.bands[0].padded));
      }
      return absl::OkStatus();
    });
  }));
  return description;
}

absl::Status Run(const PackedWeights& weights, std::span<const Part> parts, Workspace& workspace) {
  PartList list;
  for (const Part& part : parts) list.push_back(&part);
  ABSL_RETURN_IF_ERROR(CatchFailures([&] {
    return NeedsInt64(weights) ? RunInInt64(weights.rows(), list)
                               : RunInGroups(weights, list, workspace);
  }));
  return AllStopped(list).Check();
}

}  // namespace octavo::product
