#include "graph/ops/conv_transpose.h"

#include <algorithm>

#include "graph/ops/float_product.h"
#include "graph/ops/registry.h"

namespace octavo {

absl::StatusOr<TensorInfos> ConvTransposeOp::Infer(const Operands& inputs) const {
  ABSL_ASSIGN_OR_RETURN(const cpu::FloatProductShape shape,
                        Resolve(inputs[0].shape, inputs[1].shape));
  Shape output = shape.window.OutputShape();
  output.insert(output.begin(), {shape.batch, shape.channels()});
  return InferFloatProduct(inputs, std::move(output), shape.channels());
}

absl::StatusOr<Kernel> ConvTransposeOp::Compile(const CompileArgs& args) const {
  ABSL_ASSIGN_OR_RETURN(
      const cpu::FloatProductShape shape,
      Resolve(Permute(args.inputs[0].shape, Inverse(args.order)), args.inputs[1].shape));
  return CompileFloatConv(args, shape, {});
}

absl::StatusOr<cpu::FloatProductShape> ConvTransposeOp::Resolve(const Shape& input,
                                                                const Shape& weights) const {
  if (input.size() < 3 || weights.size() != input.size() || input[1] != weights[0]) {
    return Invalid("input ", FormatShape(input), " and weights ", FormatShape(weights),
                   " must have the same rank, at least 3, and agree on the input channels");
  }
  const int64_t groups = attributes_.groups;
  if (groups < 1 || groups > std::max<int64_t>(input[1], 1) || input[1] % groups != 0) {
    return Invalid(groups, " groups must divide the ", input[1], " input channels");
  }
  const auto kernel = std::span(weights).subspan(2);
  if (!attributes_.kernel_shape.empty() && !std::ranges::equal(attributes_.kernel_shape, kernel)) {
    return Invalid("kernel_shape ", FormatShape(attributes_.kernel_shape),
                   " must match the weights ", FormatShape(weights));
  }
  const size_t rank = kernel.size();
  if (!output_padding_.empty() && output_padding_.size() != rank) {
    return Invalid("output_padding ", FormatShape(output_padding_), " must have ", rank,
                   " entries");
  }
  // Some exporters put the batch and the channels first.
  if (!output_shape_.empty() && output_shape_.size() != rank && output_shape_.size() != rank + 2) {
    return Invalid("output_shape ", FormatShape(output_shape_), " must have ", rank, " entries");
  }

  // A convolution's geometry checks the lists; the outputs and derived pads are then replaced.
  WindowAttributes forward = attributes_.window;
  forward.allow_empty = true;
  ABSL_ASSIGN_OR_RETURN(Window window, ResolveWindow(forward, std::span(input).subspan(2), kernel));
  for (size_t i = 0; i < rank; ++i) {
    ABSL_RETURN_IF_ERROR(ResolveAxis(i, rank, window.axes[3 - rank + i]));
  }
  return cpu::FloatProductShape{input[0], groups, input[1] / groups, weights[1], window, true};
}

absl::Status ConvTransposeOp::ResolveAxis(size_t index, size_t rank, WindowAxis& axis) const {
  const int64_t extra = output_padding_.empty() ? 0 : output_padding_[index];
  if (extra < 0 || extra >= std::max(axis.stride, axis.dilation)) {
    return Invalid("output_padding ", FormatShape(output_padding_),
                   " must be at least 0 and below the stride or the dilation");
  }
  const Padding padding = attributes_.window.padding;
  const int64_t reach = axis.reach(axis.input);
  if (output_shape_.empty() && padding == Padding::kExplicit) {
    axis.output = reach + extra - axis.pad_before - axis.pad_after;
  } else {
    axis.output = output_shape_.empty() ? axis.input * axis.stride
                                        : std::span(output_shape_).last(rank)[index];
    const int64_t total = std::max<int64_t>(reach + extra - std::max<int64_t>(axis.output, 0), 0);
    axis.pad_before = padding == Padding::kSameUpper ? total / 2 : total - total / 2;
  }
  if (axis.output < 1) {
    return Invalid("spatial axis ", index, " of the output would have size ", axis.output);
  }
  axis.pad_after = reach - axis.pad_before - axis.output;
  if (axis.pad_after <= -axis.stride) {
    return Unsupported("spatial axis ", index, " of the output ends ", -axis.pad_after,
                       " past the last product, which must be less than the stride");
  }
  return absl::OkStatus();
}

absl::Status LowerConvTranspose(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(ConvAttributes attributes, ReadConvAttributes(lowering.attributes));
  return lowering.Emit(std::make_shared<ConvTransposeOp>(std::move(attributes),
                                                         lowering.attributes.Ints("output_padding"),
                                                         lowering.attributes.Ints("output_shape")));
}

}  // namespace octavo
