#include "graph/passes/fold_constants.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/dynamic_op.h"
#include "graph/passes/branches.h"
#include "graph/passes/editor.h"
#include "graph/passes/evaluate.h"
#include "graph/passes/keep_low_bit_weights.h"

namespace octavo {
namespace {

// As kFoldingBudgetBytes, at load.
constexpr size_t kLoadBudgetBytes = size_t{256} << 20;
// What any node may grow by for free: 8-bit weights to float32.
constexpr size_t kFreeGrowth = 4;

// Folded tensors are shared by content, since a pass may make a new op each time that it runs.
struct OneCopy {
  Tensor source;

  bool operator==(const OneCopy&) const = default;
  absl::StatusOr<Tensor> Make() const { return source; }
};

bool CanFold(const Graph& graph, const Node& node) {
  return CanEvaluate(*node.op) && !IsChoice(*node.op) &&
         std::ranges::all_of(node.inputs, [&](ValueId id) {
           return id == kOmitted || graph.constant(id) != nullptr;
         });
}

bool Spend(size_t& budget, const Graph& graph, const Node& node) {
  const size_t bytes = TotalBytes(InfosOf(graph, node.outputs));
  if (bytes <= kFreeGrowth * TotalBytes(InfosOf(graph, node.inputs))) return true;
  if (bytes > budget) return false;
  budget -= bytes;
  return true;
}

absl::StatusOr<std::vector<Tensor>> EvaluateNode(const Graph& graph, const Node& node) {
  absl::StatusOr<std::vector<Tensor>> results =
      Evaluate(*node.op, graph.OperandsOf(node), InfosOf(graph, node.outputs), node.order);
  if (!results.ok()) return WithContext(results.status(), node.label());
  return results;
}

// The node keeps no outputs, so that RemoveDeadCode drops it.
void StoreResults(Graph& graph, Node& node, const std::vector<Tensor>& results) {
  for (size_t i = 0; i < results.size(); ++i) graph.values[node.outputs[i]].constant = results[i];
  node.outputs.clear();
}

}  // namespace

bool CanEvaluate(const Op& op) {
  return op.traits().layout != Layout::kChannelsLast &&
         dynamic_cast<const DynamicOp*>(&op) == nullptr;
}

bool WaitsForThePasses(const Node& node, const std::vector<bool>& plan_time) {
  return node.op->name() == "DequantizeLinear" && !plan_time[node.outputs[0]];
}

std::vector<bool> FindPlanTimeValues(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    const OpTraits traits = node.op->traits();
    const bool feeds_plan =
        !traits.reads_shape_only &&
        std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kOmitted && (feeds_plan || Contains(traits.constant_inputs, i))) {
        needed[node.inputs[i]] = true;
      }
    }
  }
  return needed;
}

absl::Status FoldConstants(Graph& graph) {
  RemoveDeadCode(graph);
  const std::vector<bool> plan_time = FindPlanTimeValues(graph);
  size_t budget = kLoadBudgetBytes;
  for (Node& node : graph.nodes) {
    if (!CanFold(graph, node) || WaitsForThePasses(node, plan_time)) continue;
    ABSL_RETURN_IF_ERROR(InferNode(graph, node));
    if (!Spend(budget, graph, node)) continue;
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results, EvaluateNode(graph, node));
    StoreResults(graph, node, results);
  }
  RemoveDeadCode(graph);
  KeepLowBitWeights(graph);
  return absl::OkStatus();
}

absl::Status FoldRemainingConstants(Graph& graph, SharedConstants& shared) {
  size_t budget = kFoldingBudgetBytes;
  for (Node& node : graph.nodes) {
    if (!CanFold(graph, node) || !Spend(budget, graph, node)) continue;
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results, EvaluateNode(graph, node));
    for (Tensor& result : results) {
      ABSL_ASSIGN_OR_RETURN(const auto copy, shared.cache.Get(OneCopy{result}));
      result = *copy;
      shared.entries.push_back(copy);
    }
    StoreResults(graph, node, results);
  }
  RemoveDeadCode(graph);
  return absl::OkStatus();
}

}  // namespace octavo
