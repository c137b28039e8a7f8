// The rules for an integer product's operands. Its kernel is in integer_product_kernel.cc.

#include "graph/ops/integer_product.h"

#include <algorithm>
#include <initializer_list>

#include "graph/ops/matmul_shape.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;

struct Extents {
  Shape output;
  // The element counts, besides 1, that the parameters of each side may have.
  Shape per_entry;
  Shape per_channel;
};

absl::StatusOr<Extents> Resolve(const std::optional<ConvAttributes>& conv, const Shape& input,
                                const Shape& weights) {
  if (conv) {
    ABSL_ASSIGN_OR_RETURN(const Window window, ResolveConv(*conv, input, weights));
    return Extents{ConvOutputShape(window, input, weights), {input[0]}, {weights[0]}};
  }
  ABSL_ASSIGN_OR_RETURN(const MatMulShape shape, ResolveMatMul(input, weights));
  return Extents{shape.output,
                 {shape.rows, ElementCount(shape.left_stack) * shape.rows},
                 {shape.columns, ElementCount(shape.right_stack) * shape.columns}};
}

absl::Status CheckParameter(const Operand& operand, std::string_view role,
                            std::initializer_list<DataType> types, const Shape& counts) {
  if (!operand.present) return absl::OkStatus();
  if (std::ranges::find(types, operand.type) == types.end()) {
    return Invalid("the ", role, " is ", operand.type, " but must be ", *types.begin());
  }
  if (operand.count() != 1 && std::ranges::find(counts, operand.count()) == counts.end()) {
    return Invalid("the ", role, " ", FormatShape(operand.shape), " must have 1 or ", counts[0],
                   " elements");
  }
  return absl::OkStatus();
}

// A list could be read along either side of a square product, but a matrix says which it means.
absl::Status CheckAlongAxis(const Operands& inputs, std::initializer_list<int> parameters,
                            std::string_view side, int64_t last_size) {
  for (const int index : parameters) {
    const Operand& operand = inputs[index];
    if (operand.rank() > 1 && operand.count() > 1 && operand.shape.back() != last_size) {
      return Unsupported("parameter ", FormatShape(operand.shape), " must vary by ", side, " only");
    }
  }
  return absl::OkStatus();
}

}  // namespace

OpTraits IntegerProductOp::traits() const {
  return {.data_inputs = Inputs(kInput, kResidual),
          .layout = conv_ ? Layout::kChannelsLast : Layout::kPlain};
}

absl::StatusOr<TensorInfos> IntegerProductOp::Infer(const Operands& inputs) const {
  const Operand& input = inputs[kInput];
  const Operand& weights = inputs[kWeights];
  if (!IsEightBit(input.type) || !IsEightBit(weights.type)) {
    return Invalid("the input is ", input.type, " and the weights are ", weights.type,
                   ", but each must be uint8 or int8");
  }
  ABSL_ASSIGN_OR_RETURN(
      const Extents extents,
      Resolve(conv_, input.shape, conv_ ? ConvWeightShape(*conv_, weights.shape) : weights.shape));
  const Shape& entries = extents.per_entry;
  const Shape& channels = extents.per_channel;
  constexpr DataType kReal = DataType::kFloat32;
  ABSL_RETURN_IF_ERROR(
      CheckParameter(inputs[kInputZeroPoint], "input's zero point", {input.type}, entries));
  ABSL_RETURN_IF_ERROR(CheckParameter(inputs[kInputScale], "input's scale", {kReal}, entries));
  ABSL_RETURN_IF_ERROR(CheckParameter(inputs[kWeightZeroPoint], "weights' zero point",
                                      {weights.type, DataType::kInt32}, channels));
  ABSL_RETURN_IF_ERROR(CheckParameter(inputs[kScale], "weights' scale", {kReal}, channels));
  ABSL_RETURN_IF_ERROR(
      CheckParameter(inputs[kIntegerBias], "bias", {DataType::kInt32}, {channels[0]}));
  ABSL_RETURN_IF_ERROR(CheckParameter(inputs[kBias], "bias", {kReal}, {channels[0]}));
  if (!conv_) {
    ABSL_RETURN_IF_ERROR(CheckAlongAxis(inputs, {kInputZeroPoint, kInputScale}, "row", 1));
    ABSL_RETURN_IF_ERROR(CheckAlongAxis(inputs, {kWeightZeroPoint, kScale, kIntegerBias, kBias},
                                        "column", channels[0]));
  }
  const TensorInfo residual{epilogue_.residual.type, extents.output};
  if (inputs[kResidual].present && inputs[kResidual] != residual) {
    return Invalid("the summand is ", FormatInfo(inputs[kResidual]), " but must be ",
                   FormatInfo(residual));
  }
  return TensorInfos{{epilogue_.output.type, extents.output}};
}

}  // namespace octavo
