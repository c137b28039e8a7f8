// The integer product, one element at a time in 64 bits and double precision.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/epilogue.h"
#include "kernels/product.h"

namespace octavo::reference {

// Fails if a sum leaves int32.
absl::Status IntegerProduct(const ProductShape& shape, const ProductWeights& weights,
                            const ProductOperands& operands, const Epilogue& epilogue);

absl::Status SumOverflow(int64_t sum, int64_t channel);

}  // namespace octavo::reference
