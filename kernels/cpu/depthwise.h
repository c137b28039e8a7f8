// Depthwise convolution in 16 bits, two taps per instruction. Exact for any window and data.
#pragma once

#include <cstdint>

#include "kernels/aligned_buffer.h"
#include "kernels/cpu/weight_rows.h"
#include "kernels/product.h"

namespace octavo::cpu {

// Subtracts the zero points too, which must leave the weights within int16.
AlignedBuffer PackDepthwise(const ProductShape& tile, const WeightRows& weights);

// Writes [position, channel] sums of input times weight minus zero point.
void DepthwiseProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                      int32_t* sums);

}  // namespace octavo::cpu
