#include "graph/ops/quantized_products.h"

#include <memory>
#include <optional>

#include "graph/ops/integer_product.h"
#include "graph/ops/quantize_linear.h"
#include "graph/type_code.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;

absl::StatusOr<ValueId> ToFloat32(Lowering& lowering, ValueId scale) {
  return lowering.Add("Cast", {scale}, {{"to", TypeCode(DataType::kFloat32)}});
}

absl::Status EmitSums(Lowering& lowering, std::optional<ConvAttributes> conv) {
  return lowering.Emit(std::make_shared<IntegerProductOp>(std::move(conv), Epilogue()));
}

absl::Status EmitQLinear(Lowering& lowering, std::optional<ConvAttributes> conv) {
  ABSL_ASSIGN_OR_RETURN(const ValueId product,
                        AddRealProduct(lowering, std::move(conv), QuantizedOperandAt(lowering, 0),
                                       QuantizedOperandAt(lowering, 3), lowering.input(8)));
  return EmitQuantize(lowering, product, 6);
}

}  // namespace

QuantizedOperand QuantizedOperandAt(const Lowering& lowering, size_t first) {
  return {lowering.input(first), lowering.input(first + 1), lowering.input(first + 2)};
}

absl::StatusOr<ValueId> AddRealProduct(Lowering& lowering, std::optional<ConvAttributes> conv,
                                       const QuantizedOperand& input,
                                       const QuantizedOperand& weights, ValueId integer_bias,
                                       ValueId bias) {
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

absl::Status EmitQuantize(Lowering& lowering, ValueId value, size_t first) {
  ABSL_ASSIGN_OR_RETURN(const ValueId scale, ToFloat32(lowering, lowering.input(first)));
  return lowering.Emit(std::make_shared<QuantizeOp>(), {value, scale, lowering.input(first + 1)});
}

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

}  // namespace octavo
