// A convolution or matrix product for VNNI, which adds four products to an int32 lane in one
// instruction. It cannot saturate, and wraps modulo 2^32.
//
// Unlike oneDNN's, it costs nothing to call, reads a window over few channels in place, fetches
// the next weights while it multiplies, and keeps its sums out of float32.
#pragma once

#include <cstdint>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"

namespace octavo::cpu {

bool SuitsDots(const ProductShape& tile);

AlignedBuffer PackDots(const ProductShape& tile, const int8_t* rows);

// Writes [position, channel] sums of input times row. With more than one tap it reads up to 3 bytes
// past the input's end.
void DotProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                int32_t* sums);

}  // namespace octavo::cpu
