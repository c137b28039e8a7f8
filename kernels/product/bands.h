// Cuts a product's output into bands small enough for their sums to stay in cache, and for a kernel
// to be stopped between two of its panels.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/product.h"

namespace octavo::product {

// Consecutive output positions, with all their channels.
struct Band {
  // Batch entry, depth, height and width of the first.
  std::array<int64_t, 4> start;
  int64_t first_position;
  // The band as a product of its own, on its padded input.
  ProductShape padded;
};

// What a kernel asks of its bands.
struct BandRule {
  // Every band reads all the weights, so a small one is slow even if its sums fit the cache.
  int64_t min_positions = 96;
  // With fewer than this for each thread, it is better to share out the channels.
  int64_t min_positions_per_thread = 32;
  // An image is cut only at multiples of this many lines.
  int64_t lines = 1;
  // Each position's window is copied out; see Unfolded.
  bool unfold = false;
};

BandRule DefaultBandRule(const ProductShape& shape);

class Bands {
 public:
  // Where there are enough positions, the count is a multiple of `threads`. The shape is not empty.
  Bands(const ProductShape& shape, const BandRule& rule, int threads);

  const ProductShape& shape() const { return shape_; }
  int64_t count() const { return outer_ * per_line_; }
  // The first is the largest.
  Band operator[](int64_t index) const;
  // The band in which a batch entry starts.
  int64_t IndexOf(int64_t entry) const {
    return axis_ == 0 ? entry / step_ : entry * (count() / shape_.batch);
  }

 private:
  ProductShape shape_;
  std::array<int64_t, 4> extents_;
  // Bands take `step_` indices of this axis, one of each before it, and all of each after it.
  int axis_ = 0;
  int64_t step_ = 1;
  int64_t per_line_ = 1;
  int64_t outer_ = 1;
};

}  // namespace octavo::product
