// The operators that spell out an integer convolution or matrix product. Each lowers to an
// IntegerProductOp, and leaves any quantization of the result for the passes to fuse.

#include <memory>
#include <optional>

#include "graph/ops/integer_product.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/registry.h"
#include "graph/ops/transpose.h"
#include "graph/type_code.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;

// Integer bytes and their parameters, as most of these operators list them.
struct Side {
  ValueId data;
  ValueId scale;
  ValueId zero_point;
};

Side SideAt(const Lowering& lowering, size_t first) {
  return {lowering.input(first), lowering.input(first + 1), lowering.input(first + 2)};
}

absl::StatusOr<ValueId> ToFloat32(Lowering& lowering, ValueId scale) {
  return lowering.Add("Cast", {scale}, {{"to", TypeCode(DataType::kFloat32)}});
}

absl::Status EmitSums(Lowering& lowering, std::optional<ConvAttributes> conv) {
  return lowering.Emit(std::make_shared<IntegerProductOp>(std::move(conv), Epilogue()));
}

absl::StatusOr<ValueId> AddRealProduct(Lowering& lowering, std::optional<ConvAttributes> conv,
                                       const Side& input, const Side& weights,
                                       ValueId integer_bias = kOmitted, ValueId bias = kOmitted) {
  std::vector<ValueId> inputs(kInputCount, kOmitted);
  inputs[kInput] = input.data;
  inputs[kWeights] = weights.data;
  inputs[kInputZeroPoint] = input.zero_point;
  inputs[kWeightZeroPoint] = weights.zero_point;
  inputs[kIntegerBias] = integer_bias;
  inputs[kBias] = bias;
  ABSL_ASSIGN_OR_RETURN(inputs[kInputScale], ToFloat32(lowering, input.scale));
  ABSL_ASSIGN_OR_RETURN(inputs[kScale], ToFloat32(lowering, weights.scale));
  return lowering.Add(std::make_shared<IntegerProductOp>(
                          std::move(conv), Epilogue{.output = {.type = DataType::kFloat32}}),
                      std::move(inputs));
}

// The scale is input `first`, and the zero point the next.
absl::Status EmitQuantize(Lowering& lowering, ValueId value, size_t first) {
  ABSL_ASSIGN_OR_RETURN(const ValueId scale, ToFloat32(lowering, lowering.input(first)));
  return lowering.Emit(std::make_shared<QuantizeOp>(), {value, scale, lowering.input(first + 1)});
}

absl::Status EmitQLinear(Lowering& lowering, std::optional<ConvAttributes> conv) {
  ABSL_ASSIGN_OR_RETURN(const ValueId product,
                        AddRealProduct(lowering, std::move(conv), SideAt(lowering, 0),
                                       SideAt(lowering, 3), lowering.input(8)));
  return EmitQuantize(lowering, product, 6);
}

}  // namespace

absl::Status LowerConvInteger(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(ConvAttributes conv, ReadConvAttributes(lowering.attributes));
  return EmitSums(lowering, std::move(conv));
}

absl::Status LowerMatMulInteger(Lowering& lowering) { return EmitSums(lowering, std::nullopt); }

absl::Status LowerQLinearConv(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(ConvAttributes conv, ReadConvAttributes(lowering.attributes));
  return EmitQLinear(lowering, std::move(conv));
}

absl::Status LowerQLinearMatMul(Lowering& lowering) { return EmitQLinear(lowering, std::nullopt); }

absl::Status LowerQGemm(Lowering& lowering) {
  const auto operand = [&](size_t first, std::string_view transposed) {
    Side side = SideAt(lowering, first);
    if (lowering.attributes.Flag(transposed)) {
      side.data = lowering.Add(std::make_shared<TransposeOp>(Permutation{1, 0}), {side.data});
    }
    return side;
  };
  Side input = operand(0, "transA");
  const Side weights = operand(3, "transB");
  if (const float alpha = lowering.attributes.Float("alpha", 1); alpha != 1) {
    const ValueId factor = lowering.graph.AddConstant(Tensor::Scalar(alpha));
    ABSL_ASSIGN_OR_RETURN(input.scale, lowering.Add("Mul", {input.scale, factor}));
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId product,
                        AddRealProduct(lowering, std::nullopt, input, weights, lowering.input(6)));
  return lowering.input(7) == kOmitted ? lowering.Return(product)
                                       : EmitQuantize(lowering, product, 7);
}

absl::Status LowerMatMulIntegerToFloat(Lowering& lowering) {
  const auto side = [&](size_t i) {
    return Side{lowering.input(i), lowering.input(i + 2), lowering.input(i + 4)};
  };
  ABSL_ASSIGN_OR_RETURN(
      const ValueId product,
      AddRealProduct(lowering, std::nullopt, side(0), side(1), kOmitted, lowering.input(6)));
  return lowering.Return(product);
}

absl::Status LowerDynamicQuantizeMatMul(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> input,
                        AddOperator(lowering.graph, {.type = "DynamicQuantizeLinear",
                                                     .inputs = {lowering.input(0)},
                                                     .outputs = 3,
                                                     .source = lowering.call.source}));
  ABSL_ASSIGN_OR_RETURN(const ValueId product,
                        AddRealProduct(lowering, std::nullopt, {input[0], input[1], input[2]},
                                       SideAt(lowering, 1), kOmitted, lowering.input(4)));
  return lowering.Return(product);
}

}  // namespace octavo
