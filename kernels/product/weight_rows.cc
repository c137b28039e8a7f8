#include "kernels/product/weight_rows.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "kernels/product/gather.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/weight_rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

// These are plain loops, which the compiler vectorizes for each target.
HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {

// For each channel, what to subtract from its bytes: the zero point if every difference fits.
std::vector<uint8_t> ChooseShifts(int64_t depth, int64_t channels, const ProductWeights& weights,
                                  std::vector<int32_t>& remainders) {
  const uint8_t flip = SignFlip(weights.type);
  std::vector<uint8_t> lowest(channels, 255);
  std::vector<uint8_t> highest(channels, 0);
  uint8_t* HWY_RESTRICT low = lowest.data();
  uint8_t* HWY_RESTRICT high = highest.data();
  for (int64_t k = 0; k < depth; ++k) {
    const uint8_t* HWY_RESTRICT row = static_cast<const uint8_t*>(weights.values) + k * channels;
    for (int64_t c = 0; c < channels; ++c) {
      low[c] = std::min<uint8_t>(low[c], row[c] ^ flip);
      high[c] = std::max<uint8_t>(high[c], row[c] ^ flip);
    }
  }
  std::vector<uint8_t> shifts(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t zero = int64_t{ValueFor(weights.zero_points, c, channels, 0)} + flip;
    const int64_t shift = low[c] - zero >= -128 && high[c] - zero <= 127 ? zero : 128;
    shifts[c] = static_cast<uint8_t>(shift - flip);
    remainders[c] = static_cast<int32_t>(std::max<int64_t>(zero - shift, INT32_MIN));
  }
  return shifts;
}

WeightRows MakeWeightRows(const ProductShape& shape, const ProductWeights& weights) {
  const int64_t depth = shape.depth();
  const int64_t channels = shape.channels();
  const auto is_zero = [](int32_t value) { return value == 0; };
  WeightRows result{.rows = static_cast<const int8_t*>(weights.values)};
  result.zero_points.resize(channels);
  if (weights.type != DataType::kInt8 || !std::ranges::all_of(weights.zero_points, is_zero)) {
    const std::vector<uint8_t> shifts = ChooseShifts(depth, channels, weights, result.zero_points);
    result.storage.Reserve(depth * channels);
    const uint8_t* HWY_RESTRICT shift = shifts.data();
    const int8_t* HWY_RESTRICT from = result.rows;
    int8_t* HWY_RESTRICT to = result.storage.data<int8_t>();
    for (int64_t k = 0; k < depth; ++k, from += channels, to += channels) {
      for (int64_t c = 0; c < channels; ++c) to[c] = static_cast<int8_t>(from[c] - shift[c]);
    }
    result.rows = result.storage.data<int8_t>();
  }

  result.row_sums.resize(channels);
  std::vector<uint32_t> magnitudes(channels);
  uint32_t* HWY_RESTRICT sum = result.row_sums.data();
  uint32_t* HWY_RESTRICT magnitude = magnitudes.data();
  uint8_t largest = 0;
  for (int64_t k = 0; k < depth; ++k) {
    const int8_t* HWY_RESTRICT row = result.rows + k * channels;
    for (int64_t c = 0; c < channels; ++c) {
      const auto size = static_cast<uint8_t>(std::abs(row[c]));
      sum[c] += row[c];
      magnitude[c] += size;
      largest = std::max(largest, size);
    }
  }
  result.is_reduced_range = largest <= 64;

  result.centred_sums.resize(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const int32_t zero = result.zero_points[c];
    result.centred_sums[c] = sum[c] - static_cast<uint32_t>(depth) * zero;
    // Past 2^24 rows, the total of the magnitudes may itself have wrapped around.
    const double total = depth < 1 << 24 ? magnitude[c] : 128.0 * depth;
    result.sum_bound = std::max(result.sum_bound, 255 * (total + std::fabs(zero) * depth));
  }
  if (std::ranges::all_of(result.zero_points, is_zero)) result.zero_points.clear();
  return result;
}

void SubtractWeightZeroPoints(const ProductShape& tile, const uint8_t* input,
                              const WeightRows& weights, int32_t* sums, Workspace& workspace) {
  Scratch scratch(workspace);
  // One total for each group of each pixel is a tile with one channel per group.
  ProductShape summed = tile;
  summed.group_inputs = 1;
  const std::span totals(scratch.Take<uint32_t>(summed.input_count()), summed.input_count());
  for (uint32_t& total : totals) {
    total = std::accumulate(input, input + tile.group_inputs, uint32_t{0});
    input += tile.group_inputs;
  }
  const std::span origins = FindOrigins(summed, scratch);
  const std::span taps = FindTapOffsets(summed, scratch);

  const int64_t outputs = tile.group_outputs;
  for (const int32_t origin : origins) {
    for (int64_t group = 0; group < tile.groups; ++group, sums += outputs) {
      uint32_t total = 0;
      for (const int32_t tap : taps) total += totals[origin + tap + group];
      const int32_t* HWY_RESTRICT zero = weights.zero_points.data() + group * outputs;
      for (int64_t c = 0; c < outputs; ++c) {
        sums[c] = static_cast<int32_t>(sums[c] - total * zero[c]);
      }
    }
  }
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {

HWY_EXPORT(MakeWeightRows);
HWY_EXPORT(SubtractWeightZeroPoints);

WeightRows MakeWeightRows(const ProductShape& shape, const ProductWeights& weights) {
  return HWY_DYNAMIC_DISPATCH(MakeWeightRows)(shape, weights);
}

void SubtractWeightZeroPoints(const ProductShape& tile, const uint8_t* input,
                              const WeightRows& weights, int32_t* sums, Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(SubtractWeightZeroPoints)(tile, input, weights, sums, workspace);
}

}  // namespace octavo::product
#endif
