// Keeps oneDNN exact without VNNI, where it adds pairs of products in saturating int16.
//
// Two inputs of at most 128 times any signed bytes fit int16. So each input is split into
//
//   x = floor + narrow + excess,    narrow in [0, 128]
//
// with `floor` chosen so that the window covers the values near the zero point. oneDNN multiplies
// the narrow parts, the floor's share is a constant per channel, and each of the few inputs with an
// excess adds its own row of weights. Nothing here depends on which channels oneDNN pairs up.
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

constexpr uint8_t WindowFloor(uint8_t zero_point) { return std::clamp(zero_point - 64, 0, 127); }

// Splits elements [begin, end) of `input`, writing the same ones of `narrow` and appending to
// `outliers`. Gives up, and returns false, once there look to be more than `limit`.
bool SplitOutliers(const uint8_t* input, int64_t begin, int64_t end, uint8_t floor, size_t limit,
                   uint8_t* narrow, std::vector<Outlier>& outliers);

// Adds each outlier's products to every sum whose window covers it.
void AddOutliers(const ProductShape& tile, std::span<const Outlier> outliers, const int8_t* rows,
                 int32_t* sums);

// Whether every sum is below 2^24 in size, so that a trip through float32 has not rounded it.
bool SurvivedFloat(std::span<const int32_t> sums);

}  // namespace octavo::cpu
