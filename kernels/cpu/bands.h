// Cuts a product's output into bands small enough for their sums to stay in cache, and gathers the
// input of each into a tile. A tile has its padding filled in, so no later stage knows of any.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"

namespace octavo::cpu {

// Vector loops may read and write this many bytes past the end of a tile or of its sums.
inline constexpr size_t kSlack = 512;

// Consecutive output positions, with all their channels.
struct Band {
  // Batch entry, depth, height and width of the first.
  std::array<int64_t, 4> start;
  int64_t first_position;
  // The band as a product of its own: on its padded input, and on the tile that its kernel sees.
  ProductShape padded;
  ProductShape tile;
};

// What a kernel asks of its bands.
struct BandRule {
  // Every band reads all the weights, so a small one is slow even if its sums fit the cache.
  int64_t min_positions = 96;
  // With fewer than this for each thread, it is better to share out the channels.
  int64_t min_positions_per_thread = 32;
  // An image is cut only at multiples of this many lines.
  int64_t lines = 1;
  // Copies out each position's window as one row of a matrix. For one group only.
  bool unfold = false;
};

class Bands {
 public:
  // Where there are enough positions, the count is a multiple of `threads`. The shape is not empty.
  Bands(const ProductShape& shape, const BandRule& rule, int threads);

  int64_t count() const { return outer_ * per_line_; }
  // The first is the largest.
  Band operator[](int64_t index) const;

  // The band's tile, made unsigned: the input itself if that will do, and otherwise `buffer`.
  const uint8_t* Gather(const Band& band, const ProductOperands& operands,
                        AlignedBuffer& buffer) const;

 private:
  const uint8_t* Pad(const Band& band, const ProductOperands& operands,
                     AlignedBuffer& buffer) const;

  ProductShape shape_;
  bool unfolds_;
  std::array<int64_t, 4> extents_;
  // Bands take `step_` indices of this axis, one of each before it, and all of each after it.
  int axis_ = 0;
  int64_t step_ = 1;
  int64_t per_line_ = 1;
  int64_t outer_ = 1;
};

// Where the first tap of each output position lies in a tile, in elements.
void FindOrigins(const ProductShape& tile, std::vector<int32_t>& origins);
// How far each tap lies from the first, in elements.
void FindTapOffsets(const ProductShape& tile, std::vector<int32_t>& offsets);

// A run is neighbouring taps whose inputs lie end to end in the tile.
int64_t TapsPerRun(const ProductShape& tile);
// Like FindTapOffsets, for runs. Returns their length in elements.
int64_t FindRuns(const ProductShape& tile, std::vector<int32_t>& offsets);

}  // namespace octavo::cpu
