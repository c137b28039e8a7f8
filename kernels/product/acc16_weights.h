// Weights as gemm_u8s8_acc16 reads them, with the bounds that keep its int16 sums exact.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/product/sum_kernel.h"

namespace octavo::product {

// A step is four inputs. Each column has two int16 lanes: one for the first two inputs of every
// step, and one for the last two.
inline constexpr int64_t kStretchSteps = 8;

struct Acc16Weights {
  // Even.
  int64_t steps = 0;
  int64_t stretches = 0;
  int64_t panel_count = 0;
  // [panel, step, column, 4]
  AlignedBuffer panels;
  // [panel, stretch + 1, lane] of int16: the sum of the weights before the stretch, modulo 2^16.
  AlignedBuffer totals;
  // [panel, stretch] of uint16: above the norm of each of its lanes.
  AlignedBuffer norms;
  float mean_norm = 0;
  // For each panel, the first input of each two steps in which a lane's four weights are too heavy
  // to add in int16, and then the depth.
  std::vector<int32_t> heavy_inputs;
  std::vector<int64_t> first_heavy_input;
};

// For the vector target in use.
Acc16Weights PackAcc16(const ProductShape& shape, const int8_t* rows);

inline uint16_t NormAbove(float squares) {
  return static_cast<uint16_t>(std::sqrt(squares) + 1.01F);
}

}  // namespace octavo::product
