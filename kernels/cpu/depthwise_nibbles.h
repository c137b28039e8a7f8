// Depthwise convolution straight from bytes, for windows as small as 3×3.
//
// Each weight is 16 * high + low, with both parts within ±8. Sixteen bytes times such parts fit
// int16, so the two totals build up in twice as many lanes as int32 would allow, and only they
// are widened.
#pragma once

#include <cstdint>

#include "kernels/aligned_buffer.h"
#include "kernels/cpu/weight_rows.h"
#include "kernels/product.h"

namespace octavo::cpu {

// Of a depthwise shape.
bool SuitsNibbles(const ProductShape& shape, const WeightRows& weights);

AlignedBuffer PackNibbles(const ProductShape& tile, const int8_t* rows);

// Writes [position, channel] sums of input times row.
void NibbleProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                   int32_t* sums);

}  // namespace octavo::cpu
