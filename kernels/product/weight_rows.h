// A product's weights as signed bytes, with what the corrections need to know about them.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"
#include "kernels/workspace.h"

namespace octavo::product {

// Weight minus zero point is rows[k][c] - zero_points[c].
struct WeightRows {
  // [depth, channel]. Either in `storage` or the caller's own bytes.
  const int8_t* rows = nullptr;
  AlignedBuffer storage;
  // Empty if all are zero, as they are wherever the differences fit a signed byte.
  std::vector<int32_t> zero_points;
  // Per channel, modulo 2^32: the sum of the rows, and of the weights minus their zero point.
  std::vector<uint32_t> row_sums;
  std::vector<uint32_t> centred_sums;
  // No input can take a sum, before or after its corrections, further from zero than this.
  double sum_bound = 0;
  // No two products can leave int16, whatever the input.
  bool is_reduced_range = false;
};

// The weights' bytes must outlive the result.
WeightRows MakeWeightRows(const ProductShape& shape, const ProductWeights& weights);

// Subtracts each channel's zero point times the sum of the inputs that its window covers.
void SubtractWeightZeroPoints(const ProductShape& tile, const uint8_t* input,
                              const WeightRows& weights, int32_t* sums, Workspace& workspace);

}  // namespace octavo::product
