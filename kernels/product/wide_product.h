// The exact product of 16-bit inputs and 8-bit weights, for a convolution with one group or a
// matrix product. Thread-safe.
//
//   out = float32(Σ (x - input zero point) * (w - weight zero point[c])) * scale[c] + bias[c]
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/aligned_buffer.h"
#include "kernels/product.h"
#include "kernels/workspace.h"

namespace octavo::product {

// Up to here, a sum is a whole number that a double holds.
inline constexpr int64_t kMaxWideDepth = 1 << 23;

struct WideWeights {
  AlignedBuffer panels;
  // For each channel, up to whole panels: the zero point left to take off the packed weights, and
  // the sum of the weights less theirs.
  std::vector<double> zero_points;
  std::vector<double> centred_sums;
};

WideWeights PackWide(const ProductShape& shape, const ProductWeights& weights);

struct WideOperands {
  // uint16 or int16.
  DataType input_type = DataType::kUint16;
  const void* input = nullptr;
  int32_t input_zero_point = 0;
  float input_scale = 1;
  // One, or one per channel. The bias may be empty.
  std::span<const float> scales;
  std::span<const float> bias;
  float* output = nullptr;
  const Stop* stop = nullptr;
};

absl::Status RunWide(const ProductShape& shape, const WideWeights& weights,
                     const WideOperands& operands, Workspace& workspace);

}  // namespace octavo::product
