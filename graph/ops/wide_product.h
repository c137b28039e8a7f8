// A Conv with one group, or a MatMul by one matrix, of 16-bit inputs and constant 8-bit weights.
// kernels/product/wide_product.h has the formula.
#pragma once

#include <optional>

#include "graph/op.h"
#include "graph/ops/conv.h"

namespace octavo {

// Takes the inputs of an IntegerProductOp, with one zero point and scale for the input and no
// integer bias or residual, and gives float32.
OpPtr WideProduct(std::optional<ConvAttributes> conv);

}  // namespace octavo
