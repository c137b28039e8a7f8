// What a tile costs on the kernels that compete without VNNI, in the time of one of oneDNN's
// products. Measured on AVX2.
#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/product.h"

namespace octavo::product {

// How often an input meets a row of weights.
inline double CountRows(const ProductShape& tile) {
  return static_cast<double>(tile.positions()) * tile.depth() * tile.groups;
}

inline double OneDnnCost(const ProductShape& tile) {
  constexpr double kCall = 200'000;
  return CountRows(tile) * tile.group_outputs + kCall;
}

inline double Int16Cost(const ProductShape& tile) {
  return 1.27 * CountRows(tile) * RoundUp(tile.group_outputs, 8);
}

// How many outliers use up a kernel's lead over the next best.
inline size_t OutlierLimit(const ProductShape& tile, double lead) {
  constexpr double kOutlier = 1000;
  constexpr double kRow = 400;
  constexpr double kRowElement = 5;
  const double rows_per_outlier = CountRows(tile) / tile.input_count();
  return static_cast<size_t>(
      std::max(lead, 0.0) /
      (kOutlier + rows_per_outlier * (kRow + kRowElement * tile.group_outputs)));
}

}  // namespace octavo::product
