// onnxruntime's layer normalizations, which take in the sums before them.

#include <vector>

#include "graph/ops/expansion.h"

namespace octavo {
namespace {

AttributeMap FusedEpsilon(Lowering& lowering) {
  return {{"epsilon", lowering.attributes.Float("epsilon", 1e-12F)}};
}

// The bias goes first, where the product that made the input can take it.
ValueId SumWithSkip(Lowering& lowering, Expansion& nodes, size_t bias) {
  return nodes.Plus(nodes.Plus(lowering.input(0), lowering.input(bias)), lowering.input(1));
}

// The inputs that EmbedLayerNormalization and its quantized form share.
struct EmbedInput {
  enum : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask };
};

// `to_float` takes the position of a parameter among the inputs, and values that were read from it.
template <typename ToFloat>
absl::Status EmitEmbedding(Lowering& lowering, Expansion& nodes, ValueId position_ids,
                           ToFloat to_float) {
  for (const size_t index :
       {EmbedInput::kWords, EmbedInput::kPositions, EmbedInput::kGamma, EmbedInput::kBeta}) {
    if (lowering.input(index) == kOmitted) return Invalid("input ", index, " is required");
  }
  const ValueId ids = lowering.input(EmbedInput::kIds);
  const ValueId segment_ids = lowering.input(EmbedInput::kSegmentIds);
  if ((segment_ids == kOmitted) != (lowering.input(EmbedInput::kSegments) == kOmitted)) {
    return Invalid("'segment_ids' and 'segment_embedding' must be given together");
  }
  if (position_ids == kOmitted) {
    const ValueId length = nodes.At(nodes.Add("Shape", {ids}), 1);
    position_ids = nodes.Add("Range", {nodes.Int(0), length, nodes.Int(1)});
  }
  const auto look_up = [&](size_t table, ValueId rows) {
    return to_float(table, nodes.Add("Gather", {lowering.input(table), rows}));
  };
  ValueId sum = look_up(EmbedInput::kWords, ids);
  sum = nodes.Plus(sum, look_up(EmbedInput::kPositions, position_ids));
  if (segment_ids != kOmitted) sum = nodes.Plus(sum, look_up(EmbedInput::kSegments, segment_ids));
  const ValueId normalized =
      nodes.Add("LayerNormalization",
                {sum, to_float(EmbedInput::kGamma, lowering.input(EmbedInput::kGamma)),
                 to_float(EmbedInput::kBeta, lowering.input(EmbedInput::kBeta))},
                FusedEpsilon(lowering));

  // The second output counts the ones in each row of the mask, and is 0 without a mask.
  const ValueId mask = lowering.input(EmbedInput::kMask);
  const ValueId counted =
      mask == kOmitted ? nodes.Add("ConstantOfShape", {nodes.Add("Shape", {ids})})
                       : nodes.Add("Equal", {nodes.Cast(mask, DataType::kInt64), nodes.Int(1)});
  const ValueId lengths =
      nodes.Add("ReduceSum", {nodes.Cast(counted, DataType::kInt32), nodes.Ints({1})},
                {{"keepdims", int64_t{0}}});
  return nodes.Finish({normalized, lengths, sum});
}

}  // namespace

absl::Status LowerSimplifiedLayerNormalization(Lowering& lowering) {
  Expansion nodes(lowering);
  return nodes.Finish(
      {nodes.Add("RMSNormalization", lowering.call.inputs, TakeUnreadAttributes(lowering))});
}

// Models ask for the sum, which is the last output, and skip the statistics before it. So those
// have nodes of their own, which then go unused.
absl::Status LowerSkipLayerNormalization(Lowering& lowering) {
  Expansion nodes(lowering);
  const ValueId sum = SumWithSkip(lowering, nodes, 4);
  const std::vector<ValueId> inputs = {sum, lowering.input(2), lowering.input(3)};
  const ValueId normalized = nodes.Add("LayerNormalization", inputs, FusedEpsilon(lowering));
  const std::vector<ValueId> moments =
      nodes.AddCall({"LayerNormalization", inputs, FusedEpsilon(lowering), 3});
  return nodes.Finish({normalized, moments[1], moments[2], sum});
}

absl::Status LowerSkipSimplifiedLayerNormalization(Lowering& lowering) {
  Expansion nodes(lowering);
  const ValueId sum = SumWithSkip(lowering, nodes, 3);
  const AttributeMap epsilon = FusedEpsilon(lowering);
  const ValueId normalized = nodes.Add("RMSNormalization", {sum, lowering.input(2)}, epsilon);
  const ValueId power = nodes.Add("ReduceMean", {nodes.Add("Mul", {sum, sum}), nodes.Ints({-1})});
  const ValueId deviation =
      nodes.Add("Sqrt", {nodes.Plus(power, nodes.Float(std::get<float>(epsilon.at("epsilon"))))});
  const ValueId zeros = nodes.Add("ConstantOfShape", {nodes.Add("Shape", {power})});
  return nodes.Finish({normalized, zeros, nodes.Add("Reciprocal", {deviation}), sum});
}

absl::Status LowerEmbedLayerNormalization(Lowering& lowering) {
  // With 0 the model has no use for the second output.
  if (const int64_t type = lowering.attributes.Int("mask_index_type", 1); type != 0 && type != 1) {
    return Unsupported("a 'mask_index_type' of ", type, " is not supported");
  }
  Expansion nodes(lowering);
  return EmitEmbedding(lowering, nodes, lowering.input(8),
                       [](size_t /*parameter*/, ValueId values) { return values; });
}

absl::Status LowerQEmbedLayerNormalization(Lowering& lowering) {
  // The five parameters' scales follow the mask in the same order, and then their zero points.
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  Expansion nodes(lowering);
  return EmitEmbedding(lowering, nodes, kOmitted, [&](size_t parameter, ValueId values) {
    return nodes.Add("DequantizeLinear", {values, lowering.input(parameter + kToScale),
                                          lowering.input(parameter + kToZeroPoint)});
  });
}

}  // namespace octavo
