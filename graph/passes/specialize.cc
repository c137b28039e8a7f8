#include "graph/passes/specialize.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/match.h"
#include "graph/passes/branches.h"
#include "graph/passes/editor.h"
#include "graph/passes/evaluate.h"
#include "graph/passes/fold_constants.h"

namespace octavo {
namespace {

constexpr size_t kSmallBytes = 256;

const Tensor* Contents(const Value& value) {
  if (value.constant) return &*value.constant;
  return value.bound ? &*value.bound : nullptr;
}

// A model's limit on length is seldom stated. It shows as a table of positions, cut to the input's
// length or not, that fails to broadcast. So a size that comes from an input is traced back to it.
absl::Status WithInputShapes(const absl::Status& failure, const Graph& graph, const Node& node) {
  if (!absl::IsInvalidArgument(failure) || !absl::StrContains(failure.message(), "broadcast")) {
    return failure;
  }
  const auto find_input = [&](int64_t size) {
    return std::ranges::find_if(graph.inputs, [&](const Port& port) {
      const Shape& shape = graph.info(port.value).shape;
      for (size_t i = 0; port.shape && i < std::min(shape.size(), port.shape->size()); ++i) {
        if ((*port.shape)[i] < 0 && shape[i] == size) return true;
      }
      return false;
    });
  };
  std::vector<Shape> shapes;
  for (const TensorInfo& info : InfosOf(graph, node.inputs)) shapes.push_back(info.shape);
  if (shapes.size() < 2 || node.inputs[1] == kOmitted) return failure;
  if (const Tensor* target = Contents(graph.values[node.inputs[1]]);
      node.op->name() == "Expand" && target != nullptr) {
    shapes[1] = target->ToInts();
  }
  for (size_t back = 0; back < std::min(shapes[0].size(), shapes[1].size()); ++back) {
    const auto [limit, size] = std::minmax({shapes[0].rbegin()[back], shapes[1].rbegin()[back]});
    const auto input = find_input(size);
    if (limit <= 1 || limit == size || input == graph.inputs.end()) continue;
    std::string cause = absl::StrCat("input '", input->name, "' has shape ",
                                     FormatShape(graph.info(input->value).shape));
    if (find_input(limit) == graph.inputs.end()) {
      absl::StrAppend(&cause, ", and the model seems to take at most ", limit, " where it has ",
                      size);
    }
    return Invalid(failure.message(), "; ", cause);
  }
  return failure;
}

class Specializer {
 public:
  // With no `steady`, every small value that can be known is bound.
  Specializer(Graph& graph, const std::vector<bool>* steady)
      : graph_(graph), steady_(steady), needed_(FindPlanTimeValues(graph)) {}

  // A failure spreads to its readers and no further, so one in a branch not taken does no harm.
  absl::Status Run(std::span<const Tensor> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId id = graph_.inputs[i].value;
      graph_.values[id].info = inputs[i].info();
      if (needed_[id]) graph_.values[id].bound = CleanCopy(inputs[i]);
    }
    std::vector<absl::Status> failures;
    std::vector<size_t> causes(graph_.values.size(), kNone);
    for (Node& node : graph_.nodes) {
      if (IsChoice(*node.op) && causes[node.inputs[0]] == kNone) Choose(node);
      size_t cause = kNone;
      for (const ValueId id : node.inputs) {
        if (id != kOmitted) cause = std::min(cause, causes[id]);
      }
      if (absl::Status status = cause == kNone ? Visit(node) : absl::OkStatus(); !status.ok()) {
        cause = failures.size();
        failures.push_back(WithInputShapes(status, graph_, node));
      }
      causes.resize(graph_.values.size());
      for (const ValueId id : node.outputs) causes[id] = cause;
    }
    size_t first = kNone;
    for (const Port& port : graph_.outputs) first = std::min(first, causes[port.value]);
    return first == kNone ? absl::OkStatus() : failures[first];
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  // A condition that is not one bool is left for Infer to refuse.
  void Choose(Node& node) const {
    const Tensor* condition = Contents(graph_.values[node.inputs[0]]);
    if (condition == nullptr || condition->type() != DataType::kBool || condition->count() != 1) {
      return;
    }
    const bool is_true = *condition->data<bool>();
    node.op = MakeChosen(is_true);
    node.inputs = {node.inputs[is_true ? 1 : 2], node.inputs[0]};
  }

  absl::Status Visit(Node& node) {
    const std::vector<ValueId> named = node.outputs;
    ABSL_RETURN_IF_ERROR(InferNode(graph_, node));
    const OpTraits traits = node.op->traits();
    // An empty result, such as the one that gives CastLike its type, has nothing that could vary.
    bool varies = traits.reads_shape_only && graph_.info(node.outputs.front()).count() > 0;
    Operands operands = graph_.OperandsOf(node);
    for (size_t i = 0; i < operands.size() && !traits.reads_shape_only; ++i) {
      if (!operands[i].present) continue;
      const Value& input = graph_.values[node.inputs[i]];
      operands.data()[i].constant = Contents(input);
      if (operands[i].constant == nullptr) return absl::OkStatus();
      varies |= input.bound.has_value();
    }
    if (!CanEvaluate(*node.op) || WaitsForThePasses(node, needed_)) return absl::OkStatus();

    const TensorInfos infos = InfosOf(graph_, node.outputs);
    const size_t bytes = traits.view ? 0 : TotalBytes(infos);
    const bool is_needed = std::ranges::any_of(named, [&](ValueId id) { return needed_[id]; });
    const bool is_constant =
        !varies || (steady_ != nullptr &&
                    std::ranges::all_of(named, [&](ValueId id) { return (*steady_)[id]; }));
    if (!is_constant && !is_needed && !traits.reads_shape_only &&
        (steady_ != nullptr || TotalBytes(infos) > kSmallBytes)) {
      return absl::OkStatus();
    }
    if (size_t& budget = is_constant ? folding_budget_ : bound_budget_; bytes > kSmallBytes) {
      if (bytes > budget && !is_needed) return absl::OkStatus();
      if (bytes > budget) {
        return absl::ResourceExhaustedError(
            absl::StrCat(node.label(), ": its result ", FormatInfo(infos.front()),
                         " decides a shape, and all such may take ", kMaxBoundBytes, " bytes"));
      }
      budget -= bytes;
    }
    absl::StatusOr<std::vector<Tensor>> results = Evaluate(*node.op, operands, infos);
    if (!results.ok()) return WithContext(results.status(), node.label());
    for (size_t i = 0; i < results->size(); ++i) {
      Value& value = graph_.values[node.outputs[i]];
      (is_constant ? value.constant : value.bound) = std::move((*results)[i]);
    }
    return absl::OkStatus();
  }

  Graph& graph_;
  const std::vector<bool>* steady_;
  const std::vector<bool> needed_;
  size_t folding_budget_ = kFoldingBudgetBytes;
  size_t bound_budget_ = kMaxBoundBytes;
};

}  // namespace

std::vector<bool> FindSteadyValues(const Graph& graph, std::span<const Tensor> first,
                                   std::span<const Tensor> second) {
  Graph probes[] = {graph, graph};
  // What comes before a failure is still known.
  Specializer(probes[0], nullptr).Run(first).IgnoreError();
  Specializer(probes[1], nullptr).Run(second).IgnoreError();
  std::vector<bool> steady(graph.values.size());
  for (size_t id = 0; id < steady.size(); ++id) {
    steady[id] =
        probes[0].values[id].bound && probes[0].values[id].bound == probes[1].values[id].bound;
  }
  return steady;
}

absl::Status Specialize(Graph& graph, std::span<const Tensor> inputs,
                        const std::vector<bool>& steady) {
  ABSL_RETURN_IF_ERROR(Specializer(graph, &steady).Run(inputs));
  RemoveDeadCode(graph);
  return absl::OkStatus();
}

void RemoveKnownNodes(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (Contents(graph.values[node.outputs.front()]) != nullptr) node.outputs.clear();
  }
  RemoveDeadCode(graph);
}

Tensor CleanCopy(const Tensor& input) {
  Tensor copy = Tensor::Allocate(input.info());
  CopyClean(input, copy.mutable_data());
  return copy;
}

void CopyClean(const Tensor& input, std::byte* destination) {
  if (input.type() == DataType::kBool) {
    std::ranges::transform(input.values<std::byte>(), destination,
                           [](std::byte value) { return std::byte{value != std::byte{0}}; });
  } else {
    std::copy_n(input.data(), input.bytes(), destination);
  }
}

}  // namespace octavo
