// Sums a tile of any data from gemm_u8s8_acc16's weights, with no narrowing.
#pragma once

#include "kernels/product/acc16_weights.h"
#include "kernels/product/sum_kernel.h"

namespace octavo::product {

void SumInHalves(const Tile& tile, const Acc16Weights& weights);

}  // namespace octavo::product
