// Winograd's F(4×4, 3×3) in integers: 36 products for a patch of 16 outputs, in place of 144.
//
// The weights' transform has denominators of 24, so it is scaled up along both axes and every
// result comes out 576 = 9 * 64 times too large. Both transformed operands fit int16, and the rest
// is arithmetic modulo 2^32. There 9 has an inverse, and a shift takes out the 64, which leaves the
// sum modulo 2^26. That is the sum itself whenever the weights bound it below 2^25.
#pragma once

#include <cstdint>

#include "kernels/aligned_buffer.h"
#include "kernels/cpu/weight_rows.h"
#include "kernels/product.h"

namespace octavo::cpu {

inline constexpr int64_t kWinogradPatch = 4;
// Subtracted from every input, which halves the bound on a sum.
inline constexpr uint8_t kWinogradFloor = 128;

// Whether the result would be exact: an ungrouped 3×3 with no stride or dilation, and bounded sums.
bool SuitsWinograd(const ProductShape& shape, const WeightRows& weights);

int64_t CountPatches(const ProductShape& shape);

AlignedBuffer PackWinograd(const ProductShape& shape, const int8_t* rows);

// Writes [position, channel] sums of (input - kWinogradFloor) times row.
void WinogradProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                     int32_t* sums);

}  // namespace octavo::cpu
