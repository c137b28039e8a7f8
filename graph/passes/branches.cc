#include "graph/passes/branches.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "graph/dynamic_op.h"
#include "graph/passes/editor.h"
#include "graph/passes/fold_constants.h"

namespace octavo {
namespace {

class ChoiceOp final : public Op {
 public:
  std::string_view name() const override { return "Choice"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(0)}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[0].type != DataType::kBool || inputs[0].count() != 1) {
      return Invalid("the condition is ", FormatInfo(inputs[0]), " but must be one bool");
    }
    return TensorInfos{inputs[*inputs[0].constant->data<bool>() ? 1 : 2]};
  }
};

class ChosenOp final : public Op {
 public:
  explicit ChosenOp(bool condition) : condition_(condition) {}

  std::string_view name() const override { return "If"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(1), .view = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (*inputs[1].constant->data<bool>() != condition_) return Invalid("takes the other branch");
    return TensorInfos{inputs[0]};
  }

 private:
  bool condition_;
};

const DynamicOp* AsDynamic(const Node& node) {
  return dynamic_cast<const DynamicOp*>(node.op.get());
}

bool FollowsFromShapes(const Node& node, const std::vector<bool>& known) {
  return node.op->traits().reads_shape_only ||
         (CanEvaluate(*node.op) && std::ranges::all_of(node.inputs, [&](ValueId id) {
            return id == kOmitted || known[id];
          }));
}

bool NeedsData(const Node& node, const std::vector<bool>& known) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (id != kOmitted && !known[id] && Contains(node.op->traits().constant_inputs, i)) return true;
  }
  return false;
}

class Inliner {
 public:
  explicit Inliner(Graph& graph) : graph_(graph), may_be_sequence_(graph.values.size()) {
    for (const Value& value : graph.values) known_.push_back(value.constant.has_value());
    for (const Port& port : graph.inputs) may_be_sequence_[port.value] = !port.shape;
  }

  void Run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const size_t nodes = graph_.nodes.size();
      if (AsDynamic(node) != nullptr && TryInline(node)) continue;
      graph_.nodes.resize(nodes);
      for (const ValueId id : node.outputs) may_be_sequence_[id] = AsDynamic(node) != nullptr;
      Append(std::move(node));
    }
  }

 private:
  void Append(Node node) {
    for (const ValueId id : node.outputs) known_[id] = FollowsFromShapes(node, known_);
    graph_.nodes.push_back(std::move(node));
  }

  ValueId AddValue(const Value& value) {
    graph_.values.push_back(value);
    known_.push_back(value.constant.has_value());
    may_be_sequence_.push_back(false);
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  // On failure the caller drops the nodes that were added.
  bool TryInline(const Node& node) {
    if (node.op->name() != "If" || !known_[node.inputs[0]]) return false;
    std::vector<ValueId> results[2];
    for (const int side : {0, 1}) {
      if (!TryCopy(AsDynamic(node)->bodies()[side], node, results[side])) return false;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (may_be_sequence_[results[0][i]] || may_be_sequence_[results[1][i]]) return false;
      Append({std::make_shared<ChoiceOp>(),
              {node.inputs[0], results[0][i], results[1][i]},
              {node.outputs[i]},
              node.sources});
    }
    return true;
  }

  bool TryCopy(const Graph& body, const Node& caller, std::vector<ValueId>& results) {
    std::vector<ValueId> outer(body.values.size(), kOmitted);
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      outer[body.inputs[i].value] = caller.inputs[i + 1];
    }
    const auto rename = [&](ValueId& id) {
      if (id == kOmitted) return;
      if (outer[id] == kOmitted) outer[id] = AddValue(body.values[id]);
      id = outer[id];
    };
    for (Node node : body.nodes) {
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
      if (AsDynamic(node) != nullptr ? !TryInline(node) : NeedsData(node, known_)) return false;
      if (AsDynamic(node) == nullptr) Append(std::move(node));
    }
    for (const Port& port : body.outputs) rename(results.emplace_back(port.value));
    return results.size() >= caller.outputs.size();
  }

  Graph& graph_;
  std::vector<bool> known_;
  std::vector<bool> may_be_sequence_;
};

}  // namespace

std::vector<bool> FindShapeValues(const Graph& graph) {
  std::vector<bool> known;
  for (const Value& value : graph.values) known.push_back(value.constant.has_value());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) known[id] = FollowsFromShapes(node, known);
  }
  return known;
}

void InlineBranches(Graph& graph) {
  Inliner(graph).Run();
  RemoveDeadCode(graph);
}

bool IsChoice(const Op& op) { return dynamic_cast<const ChoiceOp*>(&op) != nullptr; }

OpPtr MakeChosen(bool condition) {
  static const auto& ops = *new std::array<OpPtr, 2>{std::make_shared<ChosenOp>(false),
                                                     std::make_shared<ChosenOp>(true)};
  return ops[condition ? 1 : 0];
}

}  // namespace octavo
