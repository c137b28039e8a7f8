// onnxruntime's integer matrix products.

#include <memory>
#include <optional>

#include "graph/ops/expansion.h"
#include "graph/ops/quantized_products.h"
#include "graph/ops/transpose.h"

namespace octavo {

absl::Status LowerQGemm(Lowering& lowering) {
  const auto operand = [&](size_t first, std::string_view transposed) {
    QuantizedOperand side = QuantizedOperandAt(lowering, first);
    if (lowering.attributes.Flag(transposed)) {
      side.data = lowering.Add(std::make_shared<TransposeOp>(Permutation{1, 0}), {side.data});
    }
    return side;
  };
  QuantizedOperand input = operand(0, "transA");
  const QuantizedOperand weights = operand(3, "transB");
  if (const float alpha = lowering.attributes.Float("alpha", 1); alpha != 1) {
    const ValueId factor = lowering.graph.AddConstant(Tensor::Scalar(alpha));
    ABSL_ASSIGN_OR_RETURN(input.scale, lowering.Add("Mul", {input.scale, factor}));
  }
  ABSL_ASSIGN_OR_RETURN(const ValueId product,
                        AddRealProduct(lowering, std::nullopt, input, weights, lowering.input(6)));
  return lowering.input(7) == kOmitted ? lowering.Return(product)
                                       : EmitQuantize(lowering, product, 7);
}

// onnxruntime fuses this from the nodes below without telling the two scales apart, so each applies
// along whichever axis it broadcasts to.
absl::Status LowerMatMulIntegerToFloat(Lowering& lowering) {
  Expansion nodes(lowering);
  const ValueId sums = nodes.Add("MatMulInteger", {lowering.input(0), lowering.input(1),
                                                   lowering.input(4), lowering.input(5)});
  const ValueId scale = nodes.Add("Mul", {lowering.input(2), lowering.input(3)});
  const ValueId scaled = nodes.Add("Mul", {nodes.Cast(sums, DataType::kFloat32), scale});
  return nodes.Finish({nodes.Plus(scaled, lowering.input(6))});
}

absl::Status LowerDynamicQuantizeMatMul(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> input,
                        AddOperator(lowering.graph, {.type = "DynamicQuantizeLinear",
                                                     .inputs = {lowering.input(0)},
                                                     .outputs = 3,
                                                     .source = lowering.call.source}));
  ABSL_ASSIGN_OR_RETURN(
      const ValueId product,
      AddRealProduct(lowering, std::nullopt, {input[0], input[1], input[2]},
                     QuantizedOperandAt(lowering, 1), kOmitted, lowering.input(4)));
  return lowering.Return(product);
}

}  // namespace octavo
