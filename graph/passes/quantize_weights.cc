#include "graph/passes/quantize_weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/ops/conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/integer_product.h"
#include "graph/ops/low_bit_gather.h"
#include "graph/ops/operands.h"
#include "graph/ops/quantize_entries.h"
#include "graph/passes/editor.h"
#include "graph/passes/evaluate.h"
#include "kernels/cpu/quantize_by_range.h"

namespace octavo {
namespace {

// A narrower product gains nothing, and is often a first or last layer, which suffers most.
constexpr int64_t kLeastQuantizedChannels = 16;
// A smaller table, such as one of positions, saves too little to be worth its error.
constexpr int64_t kLeastQuantizedTable = 1 << 20;
// With more products, some input could take a sum out of int32.
constexpr int64_t kMostQuantizedDepth = INT32_MAX / (255 * 127);

struct QuantizedConstant {
  ValueId bytes;
  ValueId scales;
};

// Shapes are not known yet, so this edits the graph without an Editor.
class WeightQuantizer {
 public:
  explicit WeightQuantizer(Graph& graph) : graph_(graph) {}

  absl::Status Run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      ABSL_RETURN_IF_ERROR(EvaluationScope::CheckStop());
      const std::string_view name = node.op->name();
      if (name == "MatMul") QuantizeMatMul(node);
      if (name == "Conv") QuantizeConv(node);
      if (name == "Gather") QuantizeTable(node);
      graph_.nodes.push_back(std::move(node));
    }
    RemoveDeadCode(graph_);
    return absl::OkStatus();
  }

 private:
  // Empty unless `id` is a float32 constant.
  Shape ShapeOfWeights(ValueId id) const {
    const Tensor* weights = graph_.constant(id);
    return weights != nullptr && weights->type() == DataType::kFloat32 ? weights->shape() : Shape();
  }

  // Symmetric, with a scale for each index of the first or the last axis, which make up
  // `scale_shape`. Empty if a value is not finite.
  std::optional<QuantizedConstant> Quantized(ValueId id, int axis, const Shape& scale_shape) {
    const auto [entry, is_new] = constants_.try_emplace({id, axis});
    if (!is_new) return entry->second;
    const Tensor& weights = *graph_.constant(id);
    const AxisSplit split(weights.shape(), axis);
    Tensor bytes = Tensor::Allocate({DataType::kInt8, weights.shape()});
    Tensor scales = Tensor::Allocate({DataType::kFloat32, scale_shape});
    if (cpu::QuantizeChannels(weights.data<float>(), {split.outer, split.size, split.inner},
                              bytes.mutable_data<int8_t>(), scales.mutable_data<float>())) {
      entry->second = {graph_.AddConstant(std::move(bytes)), graph_.AddConstant(std::move(scales))};
    }
    return entry->second;
  }

  void MakeInteger(Node& node, const QuantizedConstant& weights,
                   std::optional<ConvAttributes> conv) {
    using enum IntegerProductOp::Input;
    const QuantizedEntry entry = conv ? QuantizedEntry::kImage : QuantizedEntry::kRow;
    // Sibling products share one quantization.
    std::vector<ValueId>& input = inputs_[{node.inputs[0], entry}];
    if (input.empty()) {
      input =
          graph_.AddNode(QuantizeEntries(entry), {node.inputs[0]}, std::string(node.label()), 3);
    }
    std::vector<ValueId> inputs(kInputCount, kOmitted);
    inputs[kInput] = input[0];
    inputs[kInputScale] = input[1];
    inputs[kInputZeroPoint] = input[2];
    inputs[kWeights] = weights.bytes;
    inputs[kScale] = weights.scales;
    inputs[kBias] = node.input(2);
    node.inputs = std::move(inputs);
    node.op = std::make_shared<IntegerProductOp>(std::move(conv),
                                                 Epilogue{.output = {.type = DataType::kFloat32}});
  }

  void QuantizeMatMul(Node& node) {
    const Shape shape = ShapeOfWeights(node.inputs[1]);
    if (shape.size() != 2 || std::ranges::min(shape) < kLeastQuantizedChannels ||
        shape[0] > kMostQuantizedDepth) {
      return;
    }
    if (const auto weights = Quantized(node.inputs[1], 1, {shape[1]})) {
      MakeInteger(node, *weights, std::nullopt);
    }
  }

  void QuantizeConv(Node& node) {
    const Shape shape = ShapeOfWeights(node.inputs[1]);
    if (shape.size() < 3 || std::min(shape[0], shape[1]) < kLeastQuantizedChannels ||
        ElementCount(shape) / shape[0] > kMostQuantizedDepth) {
      return;
    }
    if (const auto weights = Quantized(node.inputs[1], 0, {shape[0]})) {
      MakeInteger(node, *weights, static_cast<const ConvOp&>(*node.op).attributes());
    }
  }

  void QuantizeTable(Node& node) {
    const Shape shape = ShapeOfWeights(node.inputs[0]);
    const auto* gather = dynamic_cast<const GatherOp*>(node.op.get());
    if (gather == nullptr || gather->axis() != 0 || shape.size() != 2 ||
        shape[1] < kLeastQuantizedChannels || ElementCount(shape) < kLeastQuantizedTable) {
      return;
    }
    const std::optional<QuantizedConstant> table = Quantized(node.inputs[0], 0, {shape[0], 1});
    if (!table) return;
    node.inputs = {table->bytes, node.inputs[1], table->scales};
    node.op = MakeLowBitGather({.is_signed = true});
  }

  Graph& graph_;
  std::map<std::pair<ValueId, int>, std::optional<QuantizedConstant>> constants_;
  std::map<std::pair<ValueId, QuantizedEntry>, std::vector<ValueId>> inputs_;
};

}  // namespace

absl::Status QuantizeWeights(Graph& graph) { return WeightQuantizer(graph).Run(); }

}  // namespace octavo
