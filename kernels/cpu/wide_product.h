// A convolution of our own in 16 bits, exact for any data at a little below oneDNN's speed. It
// takes the tiles with too many outliers, and the shapes that oneDNN has no fast kernel for.
#pragma once

#include <cstdint>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"

namespace octavo::cpu {

// Lays out rows of [depth, channel] for any tile with the kernel, dilations and groups of `tile`.
AlignedBuffer PackWide(const ProductShape& tile, const int8_t* rows);

// Writes [position, channel] sums of input times row.
void WideProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                 int32_t* sums);

}  // namespace octavo::cpu
