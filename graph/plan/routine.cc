#include "graph/plan/routine.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "graph/passes/branches.h"
#include "graph/passes/fold_constants.h"
#include "graph/passes/pack_large_weights.h"
#include "graph/passes/quantize_weights.h"
#include "graph/passes/split_conv_transpose.h"
#include "graph/passes/store_weight_rows.h"
#include "graph/plan/sections.h"

namespace octavo {
namespace {

size_t CountNodes(const Graph& graph) {
  size_t count = graph.nodes.size();
  for (const Node& node : graph.nodes) {
    if (const auto* op = dynamic_cast<const DynamicOp*>(node.op.get())) {
      for (const Graph& body : op->bodies()) count += CountNodes(body);
    }
  }
  return count;
}

// Lets SizeRules see which nodes do the same.
void ShareEqualOps(Graph& graph) {
  absl::flat_hash_map<std::string, OpPtr> ops;
  for (Node& node : graph.nodes) {
    std::string form = std::exchange(node.form, {});
    if (form.empty() || dynamic_cast<const DynamicOp*>(node.op.get()) != nullptr) continue;
    node.op = ops.try_emplace(std::move(form), node.op).first->second;
  }
}

// Marks last reads, and the results that have none.
void FindLastReads(Routine& routine) {
  std::vector<bool> is_read(routine.variable_count);
  const auto mark_reads = [&](std::vector<Routine::Read>& reads) {
    for (Routine::Read& read : reads | std::views::reverse) {
      if (read.variable == kOmitted) continue;
      read.is_last = !is_read[read.variable];
      is_read[read.variable] = true;
    }
  };
  mark_reads(routine.outputs);
  for (Routine::Part& part : routine.parts | std::views::reverse) {
    for (int& variable : part.outputs) {
      if (!is_read[variable]) variable = kOmitted;
    }
    mark_reads(part.inputs);
  }
}

class RoutineBuilder {
 public:
  RoutineBuilder(const Graph& model, const ShapeClass::Context& context)
      : context_(context),
        cache_bytes_per_node_(context.options.max_plan_bytes /
                              std::max<size_t>(CountNodes(model), 1)) {}

  absl::StatusOr<Routine> Build(Graph graph, bool is_body) const {
    // A body may be given other shapes than it declares, and sequences.
    for (Port& port : graph.inputs) {
      if (is_body) port.shape.reset();
    }
    InlineBranches(graph);
    ShareEqualOps(graph);
    ABSL_RETURN_IF_ERROR(FoldConstants(graph));
    if (context_.options.quantize) {
      ABSL_RETURN_IF_ERROR(QuantizeWeights(graph));
    }
    if (context_.options.fuse) {
      SplitConvTransposes(graph);
      StoreWeightRows(graph);
    }
    if (context_.options.fuse && context_.options.forced_kernel == nullptr) {
      ABSL_RETURN_IF_ERROR(PackLargeWeights(graph));
    }

    Routine routine;
    for (const Value& value : graph.values) {
      if (value.constant) routine.constant_bytes += value.constant->bytes();
    }
    if (!is_body && IsStatic(graph)) {
      routine.is_one_stage = true;
      routine.parts.emplace_back().stage =
          std::make_unique<Stage>(std::move(graph), context_, context_.options.max_plan_bytes);
      return routine;
    }

    absl::flat_hash_map<ValueId, int> variables;
    const auto variable_of = [&](ValueId id) {
      if (id == kOmitted) return kOmitted;
      const auto [entry, is_new] = variables.try_emplace(id, routine.variable_count);
      if (is_new && graph.constant(id))
        routine.constants.emplace_back(entry->second, *graph.constant(id));
      routine.variable_count += is_new ? 1 : 0;
      return entry->second;
    };
    for (const Port& port : graph.inputs) routine.inputs.push_back(variable_of(port.value));
    for (Section& section : CutIntoSections(graph)) {
      ABSL_ASSIGN_OR_RETURN(Routine::Part part, BuildPart(section));
      for (const ValueId id : section.inputs) part.inputs.push_back({variable_of(id)});
      for (const ValueId id : section.outputs) part.outputs.push_back(variable_of(id));
      for (const Routine& body : part.bodies) routine.constant_bytes += body.constant_bytes;
      routine.parts.push_back(std::move(part));
    }
    for (const Port& port : graph.outputs) routine.outputs.push_back({variable_of(port.value)});
    FindLastReads(routine);
    return routine;
  }

 private:
  absl::StatusOr<Routine::Part> BuildPart(Section& section) const {
    Routine::Part part;
    if (section.dynamic == nullptr) {
      part.label = section.graph.nodes.front().label();
      const size_t cache_bytes = cache_bytes_per_node_ * section.graph.nodes.size();
      part.stage = std::make_unique<Stage>(std::move(section.graph), context_, cache_bytes);
      return part;
    }
    part.label = section.dynamic->label();
    part.op = std::static_pointer_cast<const DynamicOp>(section.dynamic->op);
    for (Graph graph : part.op->bodies()) {
      // Only the model's own outputs count towards the size of a reply.
      for (Port& port : graph.outputs) port.name.clear();
      absl::StatusOr<Routine> body = Build(std::move(graph), /*is_body=*/true);
      if (!body.ok()) return WithContext(body.status(), part.label);
      part.bodies.push_back(*std::move(body));
    }
    return part;
  }

  const ShapeClass::Context& context_;
  const size_t cache_bytes_per_node_;
};

}  // namespace

absl::StatusOr<Routine> Routine::Build(Graph graph, const ShapeClass::Context& context) {
  const RoutineBuilder builder(graph, context);
  return builder.Build(std::move(graph), /*is_body=*/false);
}

size_t Routine::cached_bytes() const {
  size_t bytes = 0;
  for (const Part& part : parts) {
    if (part.stage != nullptr) bytes += part.stage->cached_bytes();
    for (const Routine& body : part.bodies) bytes += body.cached_bytes();
  }
  return bytes;
}

}  // namespace octavo
