// What the float convolutions and MatMul share. Their inputs are data, weights, an optional bias
// with one element per channel, and an optional residual of the output's shape.
#pragma once

#include <memory>

#include "graph/op.h"
#include "kernels/cpu/float_product.h"

namespace octavo {

inline constexpr size_t kFloatBias = 2;
inline constexpr size_t kFloatResidual = 3;

// Checks types, bias and residual, and returns the one output.
absl::StatusOr<TensorInfos> InferFloatProduct(const Operands& inputs, Shape output,
                                              int64_t channels);

// Input 1, packed once for the model. Null if it comes with the request.
absl::StatusOr<std::shared_ptr<const cpu::FloatPanels>> PackConstantWeights(
    const CompileArgs& args, const cpu::FloatWeightLayout& layout);

absl::StatusOr<Kernel> CompileFloatConv(const CompileArgs& args,
                                        const cpu::FloatProductShape& shape,
                                        const FloatEpilogue& epilogue);

}  // namespace octavo
