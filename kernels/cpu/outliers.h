// Keeps oneDNN exact without VNNI, where it adds pairs of products in saturating int16.
//
// Two inputs that add up to at most 256, times any signed bytes, fit int16. So each is split into
//
//   x = floor + narrow + excess
//
// with `floor` chosen so that most values near the zero point have no excess. oneDNN multiplies the
// narrow parts, the floor's share is a constant per channel, and each of the few inputs with an
// excess adds its own row of weights.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/product.h"

namespace octavo::cpu {

struct Outlier {
  // In the tile.
  uint32_t index;
  int32_t excess;
};

// The inputs that have no excess.
struct InputWindow {
  // Two values together pass a bound less often than one passes half of it, so with pairs the
  // window can reach further down.
  InputWindow(uint8_t zero_point, bool knows_pairs)
      : floor(std::clamp(zero_point - (knows_pairs ? 75 : 64), 0, 127)), knows_pairs(knows_pairs) {}

  uint8_t floor;
  // The kernel pairs elements 2i and 2i + 1, so only their sum is bounded. Otherwise each narrow
  // part is at most 128, and any two may meet.
  bool knows_pairs;
};

// Splits elements [begin, end) of `input`, writing the same ones of `narrow` and appending to
// `outliers`. Gives up, and returns false, once there look to be more than `limit`.
bool SplitOutliers(const uint8_t* input, int64_t begin, int64_t end, InputWindow window,
                   size_t limit, uint8_t* narrow, std::vector<Outlier>& outliers);

// Adds each outlier's products to every sum whose window covers it.
void AddOutliers(const ProductShape& tile, std::span<const Outlier> outliers, const int8_t* rows,
                 int32_t* sums);

// Whether every sum is below 2^24 in size, so that a trip through float32 has not rounded it.
bool SurvivedFloat(std::span<const int32_t> sums);

}  // namespace octavo::cpu
