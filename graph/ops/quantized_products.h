// The operators that spell out an integer convolution or matrix product. Each lowers to an
// IntegerProductOp, and leaves any quantization of the result for the passes to fuse.
#pragma once

#include <cstddef>
#include <optional>

#include "graph/ops/conv.h"
#include "graph/ops/registry.h"

namespace octavo {

// Integer bytes and their parameters, as most of these operators list them.
struct QuantizedOperand {
  ValueId data;
  ValueId scale;
  ValueId zero_point;
};

QuantizedOperand QuantizedOperandAt(const Lowering& lowering, size_t first);

// The product of the values that the operands stand for, as float32.
absl::StatusOr<ValueId> AddRealProduct(Lowering& lowering, std::optional<ConvAttributes> conv,
                                       const QuantizedOperand& input,
                                       const QuantizedOperand& weights,
                                       ValueId integer_bias = kOmitted, ValueId bias = kOmitted);

// The scale is input `first`, and the zero point the next.
absl::Status EmitQuantize(Lowering& lowering, ValueId value, size_t first);

}  // namespace octavo
