#include "graph/ops/matmul.h"

#include "graph/ops/float_product.h"
#include "graph/ops/matmul_shape.h"
#include "graph/ops/registry.h"
#include "graph/ops/transpose.h"

namespace octavo {
namespace {

Shape Stacked(Shape stack, int64_t rows, int64_t columns) {
  stack.insert(stack.end(), {rows, columns});
  return stack;
}

// oneDNN's fast kernels want as few leading axes as will do.
void FlattenStack(MatMulShape& shape) {
  const int64_t matrices = ElementCount(shape.stack);
  if (ElementCount(shape.right_stack) == 1) {
    shape.rows *= matrices;
    shape.stack = shape.left_stack = shape.right_stack = {};
  } else if (shape.left_stack == shape.right_stack) {
    shape.stack = shape.left_stack = shape.right_stack = {matrices};
  }
}

absl::StatusOr<ValueId> Scaled(Lowering& lowering, ValueId value, float factor) {
  if (factor == 1) return value;
  return lowering.Add("Mul", {value, lowering.graph.AddConstant(Tensor::Scalar(factor))});
}

}  // namespace

absl::StatusOr<TensorInfos> MatMulOp::Infer(const Operands& inputs) const {
  if (matrices_only_ && (inputs[0].rank() != 2 || inputs[1].rank() != 2)) {
    return Invalid("operands ", FormatShape(inputs[0].shape), " and ", FormatShape(inputs[1].shape),
                   " must have rank 2");
  }
  ABSL_ASSIGN_OR_RETURN(const MatMulShape shape, ResolveMatMul(inputs[0].shape, inputs[1].shape));
  return InferFloatProduct(inputs, shape.output, shape.columns);
}

absl::StatusOr<Kernel> MatMulOp::Compile(const CompileArgs& args) const {
  ABSL_ASSIGN_OR_RETURN(MatMulShape shape,
                        ResolveMatMul(args.inputs[0].shape, args.inputs[1].shape));
  FlattenStack(shape);
  return CompileFloatProduct(args, epilogue_, [&](const onednn::FloatProduct::Options& options) {
    return onednn::FloatProduct::MatMul(Stacked(shape.left_stack, shape.rows, shape.depth),
                                        Stacked(shape.right_stack, shape.depth, shape.columns),
                                        Stacked(shape.stack, shape.rows, shape.columns), options);
  });
}

absl::Status LowerMatMul(Lowering& lowering) { return lowering.Emit(std::make_shared<MatMulOp>()); }

absl::Status LowerGemm(Lowering& lowering) {
  const auto operand = [&](size_t index, std::string_view transposed) {
    if (!lowering.attributes.Flag(transposed)) return lowering.input(index);
    return lowering.Add(std::make_shared<TransposeOp>(Permutation{1, 0}), {lowering.input(index)});
  };
  const float alpha = lowering.attributes.Float("alpha", 1);
  const float beta = lowering.attributes.Float("beta", 1);
  ValueId result = lowering.Add(std::make_shared<MatMulOp>(FloatEpilogue(), /*matrices_only=*/true),
                                {operand(0, "transA"), operand(1, "transB")});
  ABSL_ASSIGN_OR_RETURN(result, Scaled(lowering, result, alpha));
  if (lowering.input(2) != kOmitted && beta != 0) {
    ABSL_ASSIGN_OR_RETURN(const ValueId addend, Scaled(lowering, lowering.input(2), beta));
    ABSL_ASSIGN_OR_RETURN(result, lowering.Add("Add", {result, addend}));
  }
  return lowering.Return(result);
}

}  // namespace octavo
