#include "graph/passes/store_weight_rows.h"

#include <memory>
#include <utility>
#include <vector>

#include "graph/ops/integer_product.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/transpose.h"
#include "graph/passes/editor.h"
#include "kernels/cpu/transpose.h"

namespace octavo {
namespace {

// Shapes are not known yet, so this edits the graph without an Editor.
class RowStorer {
 public:
  explicit RowStorer(Graph& graph) : graph_(graph), links_(graph) {}

  void Run() {
    std::vector<Node> added;
    for (Node& node : graph_.nodes) {
      if (const auto* product = dynamic_cast<const IntegerProductOp*>(node.op.get())) {
        StoreIntegerWeights(node, *product);
      } else if (const auto* transpose = dynamic_cast<const TransposeOp*>(node.op.get())) {
        if (transpose->PermutationFor(2) == Permutation{1, 0} && Reorder(node.inputs[0], {1, 0})) {
          node.op = std::make_shared<TransposeOp>(Permutation{0, 1});
        }
      } else if (node.op->name() == "Conv" && Dequantizer(node.inputs[0]) != nullptr) {
        const Node* weights = Dequantizer(node.inputs[1]);
        if (weights == nullptr) continue;
        const Permutation order = RowOrder(graph_.info(weights->inputs[0]).rank());
        if (!Reorder(node.inputs[1], order)) continue;
        // The Conv still sees its own order, until FoldQuantization looks through this.
        const ValueId restored = graph_.AddValue();
        added.push_back({std::make_shared<TransposeOp>(Inverse(order)),
                         {std::exchange(node.inputs[1], restored)},
                         {restored}});
      }
    }
    graph_.nodes.insert(graph_.nodes.end(), added.begin(), added.end());
    RemoveDeadCode(graph_);
  }

 private:
  Node* Dequantizer(ValueId id) const {
    Node* node = links_.producers[id];
    return node != nullptr && node->op->name() == "DequantizeLinear" ? node : nullptr;
  }

  bool IsOwnBytes(ValueId id, size_t rank) const {
    const Tensor* constant = graph_.constant(id);
    return constant != nullptr && links_.readers[id] == 1 && IsEightBit(constant->type()) &&
           constant->shape().size() == rank && rank >= 2;
  }

  void ReorderBytes(ValueId id, const Permutation& order) {
    Value& value = graph_.values[id];
    const Tensor old = *value.constant;
    value.info = {old.type(), Permute(old.shape(), order)};
    value.constant = Tensor::Allocate(value.info);
    cpu::Transpose(old.data(), old.shape(), order, 1, value.constant->mutable_data());
  }

  // Transposes dequantized weights that have one reader, unless anything about them is unusual.
  bool Reorder(ValueId id, const Permutation& order) {
    Node* node = Dequantizer(id);
    if (node == nullptr || links_.readers[id] != 1 || !IsOwnBytes(node->inputs[0], order.size())) {
      return false;
    }
    QuantizeAttributes attributes = static_cast<const DequantizeOp&>(*node->op).attributes();
    const absl::StatusOr<int> axis = NormalizeAxis(attributes.axis.value_or(0), order.size());
    if (attributes.block_size != 0 || !axis.ok()) return false;
    if (attributes.axis) attributes.axis = Inverse(order)[*axis];
    node->op = std::make_shared<DequantizeOp>(attributes);
    ReorderBytes(node->inputs[0], order);
    return true;
  }

  void StoreIntegerWeights(Node& node, const IntegerProductOp& product) {
    const ValueId weights = node.inputs[IntegerProductOp::kWeights];
    const size_t rank = graph_.info(weights).rank();
    if (!product.conv() || product.conv()->weights_are_rows || !IsOwnBytes(weights, rank)) return;
    ConvAttributes conv = *product.conv();
    conv.weights_are_rows = true;
    node.op = std::make_shared<IntegerProductOp>(std::move(conv), product.epilogue());
    ReorderBytes(weights, RowOrder(rank));
  }

  Graph& graph_;
  ValueLinks links_;
};

}  // namespace

void StoreWeightRows(Graph& graph) { RowStorer(graph).Run(); }

}  // namespace octavo
