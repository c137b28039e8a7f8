// One row of inputs times a large matrix, for CPUs with VNNI. Such a product waits on memory, and
// after a ReLU about half of the inputs are at their floor, so their weights need not be read.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/product.h"

namespace octavo::cpu {

bool SuitsSparseRow(const ProductShape& tile);

// Writes each channel's sum of (input - floor) times row, and returns the floor, which is the
// least input. Does nothing if more than `limit` inputs are above it. `rows` is [depth, channel].
std::optional<uint8_t> SparseRowProduct(const ProductShape& tile, const uint8_t* input,
                                        const int8_t* rows, int64_t limit, int32_t* sums);

}  // namespace octavo::cpu
