// A 3×3 depthwise convolution for VNNI. Each lane holds one channel's column of three inputs, so an
// output takes three instructions, and shares its columns with its neighbours.
#pragma once

#include <cstdint>

#include "kernels/aligned_buffer.h"
#include "kernels/cpu/weight_rows.h"
#include "kernels/product.h"

namespace octavo::cpu {

// `shape` is depthwise.
bool SuitsDepthwiseDots(const ProductShape& shape, const WeightRows& weights);

AlignedBuffer PackDepthwiseDots(const ProductShape& tile, const int8_t* rows);

// Writes [position, channel] sums. Reads and writes within kSlack past the ends.
void DepthwiseDots(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                   int32_t* sums);

}  // namespace octavo::cpu
