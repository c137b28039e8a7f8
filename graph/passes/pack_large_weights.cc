#include "graph/passes/pack_large_weights.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/ops/integer_product.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/transpose.h"
#include "graph/passes/editor.h"
#include "graph/passes/evaluate.h"
#include "graph/passes/quantized_value.h"
#include "kernels/product/packed_weights.h"

namespace octavo {
namespace {

constexpr size_t kLargeModelBytes = size_t{128} << 20;
constexpr size_t kLargeMatrixBytes = size_t{256} << 10;

// Shapes are not known yet, so this edits the graph without an Editor.
class LargeWeightPacker {
 public:
  explicit LargeWeightPacker(Graph& graph) : graph_(graph), links_(graph) {}

  absl::Status Run() {
    for (Node& node : graph_.nodes) {
      ABSL_RETURN_IF_ERROR(EvaluationScope::CheckStop());
      if (const auto* product = dynamic_cast<const IntegerProductOp*>(node.op.get())) {
        if (!product->conv()) Pack(node, node.inputs, product->epilogue());
      } else if (node.op->name() == "MatMul") {
        PackDequantized(node);
      }
    }
    RemoveDeadCode(graph_);
    return absl::OkStatus();
  }

 private:
  using enum IntegerProductOp::Input;

  // Of constant float32 scales and constant 8-bit zero points.
  const Node* Dequantizer(ValueId id) const {
    const Node* node = links_.producers[id];
    if (node == nullptr || node->op->name() != "DequantizeLinear") return nullptr;
    const QuantizeAttributes& attributes = static_cast<const DequantizeOp&>(*node->op).attributes();
    const Tensor* scales = graph_.constant(node->inputs[1]);
    const Tensor* typed = graph_.constant(node->inputs[node->input(2) != kOmitted ? 2 : 0]);
    const bool is_plain = attributes.block_size == 0 && !attributes.output_type &&
                          scales != nullptr && scales->type() == DataType::kFloat32 &&
                          typed != nullptr && IsEightBit(typed->type());
    return is_plain ? node : nullptr;
  }

  // What FoldQuantization would do, for the plainest case.
  void PackDequantized(Node& node) {
    ValueId matrix = node.inputs[1];
    if (const Node* producer = links_.producers[matrix];
        producer != nullptr && links_.readers[matrix] == 1) {
      // StoreWeightRows leaves one that moves nothing.
      const auto* transpose = dynamic_cast<const TransposeOp*>(producer->op.get());
      if (transpose != nullptr && transpose->PermutationFor(2) == Permutation{0, 1}) {
        matrix = producer->inputs[0];
      }
    }
    const Node* input = Dequantizer(node.inputs[0]);
    const Node* weights = Dequantizer(matrix);
    if (input == nullptr || weights == nullptr || links_.readers[matrix] != 1) return;
    const auto has_one_scale = [&](const Node* of) {
      return graph_.constant(of->inputs[1])->count() == 1;
    };
    const auto axis = static_cast<const DequantizeOp&>(*weights->op).attributes().axis;
    if (!has_one_scale(input) || !(has_one_scale(weights) || axis == 1 || axis == -1)) return;
    Pack(node, IntegerProductInputs(*input, *weights), {.output = {.type = DataType::kFloat32}});
  }

  // Empty unless they are constant, and one or one for each column.
  std::optional<std::vector<int32_t>> ZeroPoints(ValueId id, const Tensor& weights) const {
    if (id == kOmitted) return std::vector<int32_t>();
    const Tensor* values = graph_.constant(id);
    if (values == nullptr || values->type() != weights.type() ||
        (values->count() != 1 && values->shape() != Shape{weights.shape()[1]})) {
      return std::nullopt;
    }
    const std::vector<int64_t> zeros = values->ToInts();
    return std::vector<int32_t>(zeros.begin(), zeros.end());
  }

  void Pack(Node& node, std::vector<ValueId> inputs, const Epilogue& epilogue) {
    inputs.resize(kInputCount, kOmitted);
    std::optional<Tensor>& weights = graph_.values[inputs[kWeights]].constant;
    if (!weights || links_.readers[inputs[kWeights]] != 1 || !IsEightBit(weights->type()) ||
        weights->shape().size() != 2 || weights->bytes() <= kLargeMatrixBytes) {
      return;
    }
    const auto zero_points = ZeroPoints(inputs[kWeightZeroPoint], *weights);
    if (!zero_points) return;
    const auto packed = std::make_shared<WeightStack>();
    packed->push_back(product::PackedWeights::InOneForm(*weights, *zero_points));
    if (packed->back() == nullptr) return;
    // The operand now only stands for the weights' type and shape.
    weights = Tensor::Share(weights->info(), {packed, packed->back()->only_form()});
    node.op = std::make_shared<IntegerProductOp>(std::nullopt, epilogue, packed);
    node.inputs = std::move(inputs);
  }

  Graph& graph_;
  ValueLinks links_;
};

}  // namespace

absl::Status PackLargeWeights(Graph& graph) {
  size_t bytes = 0;
  for (const Value& value : graph.values) bytes += value.constant ? value.constant->bytes() : 0;
  return bytes < kLargeModelBytes ? absl::OkStatus() : LargeWeightPacker(graph).Run();
}

}  // namespace octavo
