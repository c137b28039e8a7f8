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
  return CompileFloatProduct(args, epilogue_, [&](const onednn::FloatProduct::Options& options) {
    return onednn::FloatProduct::Conv({input[0], attributes_.groups, input[1], weights[0], window},
                                      options);
  });
}

absl::Status LowerConv(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(ConvAttributes attributes, ReadConvAttributes(lowering.attributes));
  return lowering.Emit(std::make_shared<ConvOp>(std::move(attributes)));
}

}  // namespace octavo
