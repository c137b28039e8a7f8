#include "tests/graph/quantized/qdq_graph.h"

#include <cmath>

namespace octavo::testing {
namespace {

Tensor ZeroPoint(const Quantization& format) {
  return Tensor::Copy({format.type, {}}, &format.zero_point);
}

}  // namespace

Quantization QdqGraph::RandomFormat() {
  return {type, random.Float(0.02, 0.04),
          static_cast<int32_t>(random.Int(90, 160) - SignFlip(type))};
}

ValueId QdqGraph::Quantize(ValueId value, const Quantization& format) {
  return Add("QuantizeLinear",
             {value, Constant(Tensor::Scalar(format.scale)), Constant(ZeroPoint(format))});
}

ValueId QdqGraph::Dequantize(ValueId value, const Quantization& format) {
  return Add("DequantizeLinear",
             {value, Constant(Tensor::Scalar(format.scale)), Constant(ZeroPoint(format))});
}

ValueId QdqGraph::Bytes(const Shape& shape) {
  const Quantization format = RandomFormat();
  return Dequantize(Input(random.EightBit({format.type, shape})), format);
}

ValueId QdqGraph::Weights(const Shape& shape, int64_t axis) {
  const double scale = 0.01 / std::sqrt(ElementCount(shape) / static_cast<double>(shape[axis]));
  return Add("DequantizeLinear",
             {Constant(random.Uniform({DataType::kInt8, shape}, -127, 127)),
              Constant(random.Uniform({DataType::kFloat32, {shape[axis]}}, scale / 2, scale))},
             {{"axis", axis}});
}

ValueId QdqGraph::DynamicLinear(ValueId input, int64_t depth, int64_t columns) {
  const std::vector<ValueId> quantized =
      *AddOperator(graph, {.type = "DynamicQuantizeLinear", .inputs = {input}, .outputs = 3});
  const ValueId weights = Constant(random.Uniform({DataType::kInt8, {depth, columns}}, -127, 127));
  const ValueId scales = Constant(random.Uniform({DataType::kFloat32, {columns}}, 0.001, 0.002));
  const ValueId sums = Add("MatMulInteger", {quantized[0], weights, quantized[2]});
  const ValueId scaled =
      Add("Mul", {Add("Cast", {sums}, {{"to", int64_t{1}}}), Add("Mul", {quantized[1], scales})});
  return Add("Add", {Floats({columns}), scaled});
}

::testing::AssertionResult FusesFaithfully(const TestGraph& graph, double tolerance) {
  const auto fused = graph.Run();
  const auto plain = graph.Run({.fuse = false, .keep_layouts = false});
  if (!fused.ok() || !plain.ok()) {
    return ::testing::AssertionFailure() << fused.status() << " and " << plain.status();
  }
  ::testing::AssertionResult near = Near(fused->front(), plain->front(), tolerance);
  if (!near || !IsEightBit(plain->front().type())) return near;
  int64_t moved = 0;
  for (int64_t i = 0; i < plain->front().count(); ++i) {
    moved += fused->front().data()[i] != plain->front().data()[i];
  }
  // Dropping a rounding would move a large share; float32 noise moves a few in a million.
  if (moved > 1 + plain->front().count() / 500) {
    return ::testing::AssertionFailure() << moved << " values moved";
  }
  return near;
}

}  // namespace octavo::testing
