// What the float convolutions and MatMul share. Their inputs are data, weights, an optional bias
// with one element per channel, and an optional residual of the output's shape.
#pragma once

#include "absl/functional/function_ref.h"
#include "graph/op.h"
#include "kernels/onednn/float_product.h"

namespace octavo {

inline constexpr size_t kFloatBias = 2;
inline constexpr size_t kFloatResidual = 3;

// Checks types, bias and residual, and returns the one output.
absl::StatusOr<TensorInfos> InferFloatProduct(const Operands& inputs, Shape output,
                                              int64_t channels);

// Packs constant weights once per model, and others with each request. `create` is not called if
// the sums are empty.
absl::StatusOr<Kernel> CompileFloatProduct(
    const CompileArgs& args, const FloatEpilogue& epilogue,
    absl::FunctionRef<absl::StatusOr<onednn::FloatProduct>(const onednn::FloatProduct::Options&)>
        create);

}  // namespace octavo
