// Keeps kernels exact that add pairs of products in saturating int16, as they must without VNNI.
//
// Two inputs that add up to at most 256, times any signed bytes, fit int16. So each is split into
//
//   x = floor + narrow + excess
//
// with `floor` chosen so that most values near the zero point have no excess. The kernel multiplies
// the narrow parts, the floor's share is a constant per channel, and each of the few inputs with an
// excess adds its own row of weights.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/product/sum_kernel.h"

namespace octavo::product {

struct Outlier {
  // In the tile.
  uint32_t index;
  int32_t excess;
};

class NarrowedTile {
 public:
  // If the kernel `knows_pairs`, it adds elements 2i and 2i + 1, so only their sum is bounded.
  // Otherwise each narrow part is at most 128, and any two may meet.
  NarrowedTile(const Tile& tile, bool knows_pairs)
      : tile_(tile), knows_pairs_(knows_pairs), scratch_(tile.workspace) {}

  // The narrow parts, followed by kSlack. Null if there are more than `affordable` outliers.
  const uint8_t* Split(size_t affordable);

  // Adds each outlier's products to every sum whose window covers it, and sets the floors.
  void Repair(const WeightRows& rows) const;

  // For a kernel that adds the outliers' products by itself.
  std::span<const Outlier> outliers() const { return outliers_; }
  void SetFloors() const;

 private:
  uint8_t Floor(const Segment& segment) const;

  const Tile& tile_;
  bool knows_pairs_;
  Scratch scratch_;
  std::span<Outlier> outliers_;
};

// Whether every sum is below 2^24 in size, so that a trip through float32 has not rounded it.
bool SurvivedFloat(std::span<const int32_t> sums);

}  // namespace octavo::product
