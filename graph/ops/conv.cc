#include "graph/ops/conv.h"

#include "graph/ops/float_product.h"
#include "graph/ops/registry.h"

namespace octavo {

absl::StatusOr<TensorInfos> ConvOp::Infer(const Operands& inputs) const {
  const Shape& input = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  ABSL_ASSIGN_OR_RETURN(const Window window, ResolveConv(attributes_, input, weights));
  return InferFloatProduct(inputs, ConvOutputShape(window, input, weights), weights[0]);
}

absl::StatusOr<Kernel> ConvOp::Compile(const CompileArgs& args) const {
  const Shape input = Permute(args.inputs[0].shape, Inverse(args.order));
  const Shape& weights = args.inputs[1].shape;
  ABSL_ASSIGN_OR_RETURN(const Window window, ResolveConv(attributes_, input, weights));
  const int64_t groups = attributes_.groups;
  return CompileFloatConv(args, {input[0], groups, weights[1], weights[0] / groups, window},
                          epilogue_);
}

absl::Status LowerConv(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(ConvAttributes attributes, ReadConvAttributes(lowering.attributes));
  return lowering.Emit(std::make_shared<ConvOp>(std::move(attributes)));
}

}  // namespace octavo
