#include "graph/plan/planner.h"

#include <algorithm>
#include <utility>

#include "graph/passes/evaluate.h"
#include "graph/passes/fold_constants.h"
#include "graph/passes/layout.h"
#include "graph/passes/pipeline.h"
#include "graph/plan/arena_layout.h"

namespace octavo {
namespace {

absl::Status CheckOutputSize(const Graph& graph, size_t limit) {
  size_t bytes = 0;
  for (const Port& port : graph.outputs) {
    const TensorInfo& info = graph.info(port.value);
    bytes += info.bytes();
    if (bytes > limit) {
      return absl::ResourceExhaustedError(
          absl::StrCat("output '", port.name, "' would be ", FormatInfo(info),
                       ", which brings the reply to ", bytes, " bytes; the limit is ", limit));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckMemory(size_t bytes, size_t limit, std::string_view user) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(user, " would need ", bytes, " bytes of working memory; the limit is ", limit));
}

std::vector<Buffer> BuffersOf(const ArenaLayout& layout, const std::vector<ValueId>& ids) {
  std::vector<Buffer> buffers;
  buffers.reserve(ids.size());
  for (const ValueId id : ids) buffers.push_back(id == kOmitted ? Buffer() : layout.buffers[id]);
  return buffers;
}

// A batch saves reading the weights again, but past some size it pushes its own tensors out of the
// last-level cache.
int64_t MaxRequests(const Plan& plan, const ProgramOptions& options) {
  constexpr size_t kCacheBytes = size_t{8} << 20;
  size_t weight_bytes = 0;
  for (const Step& step : plan.steps) {
    for (const Buffer& input : step.inputs) {
      if (step.kernel.merging != nullptr) weight_bytes += input.constant.bytes();
    }
  }
  const size_t request_bytes = std::max<size_t>(plan.arena_bytes, 2);
  const size_t useful =
      std::max<size_t>(std::max(kCacheBytes, weight_bytes / 2) / request_bytes, 2);
  const size_t fitting = (options.max_arena_bytes - plan.scratch_bytes) / request_bytes;
  return static_cast<int64_t>(std::clamp<size_t>(fitting, 1, useful));
}

}  // namespace

absl::StatusOr<Plan> MakePlan(Graph graph, std::span<const Tensor> inputs,
                              const ProgramOptions& options, WeightCache& weights) {
  ABSL_RETURN_IF_ERROR(Specialize(graph, inputs));
  ABSL_RETURN_IF_ERROR(CheckOutputSize(graph, options.max_output_bytes));
  SharedConstants shared{weights};
  if (options.fuse) {
    ABSL_RETURN_IF_ERROR(Fuse(graph, shared));
  }
  ABSL_RETURN_IF_ERROR(FoldRemainingConstants(graph, shared));
  AssignLayouts(graph, options.keep_layouts);
  ABSL_RETURN_IF_ERROR(FoldRemainingConstants(graph, shared));

  const ArenaLayout layout = LayOutArena(graph);
  ABSL_RETURN_IF_ERROR(CheckMemory(layout.bytes, options.max_arena_bytes, "the request"));
  Plan plan{.arena_bytes = layout.bytes, .shared_constants = std::move(shared.entries)};
  for (const Port& port : graph.inputs) plan.inputs.push_back(layout.buffers[port.value]);
  for (const Port& port : graph.outputs) {
    plan.outputs.push_back(layout.buffers[port.value]);
    plan.output_infos.push_back(graph.info(port.value));
  }

  for (Node& node : graph.nodes) {
    TensorInfos outputs = InfosOf(graph, node.outputs);
    if (node.op->traits().view || TotalBytes(outputs) == 0) continue;
    absl::StatusOr<Kernel> kernel =
        node.op->Compile({graph.OperandsOf(node), outputs, node.order, &weights});
    if (!kernel.ok()) return WithContext(kernel.status(), node.label());
    ABSL_RETURN_IF_ERROR(CheckMemory(plan.arena_bytes + kernel->scratch_bytes,
                                     options.max_arena_bytes, node.label()));
    plan.scratch_bytes = std::max(plan.scratch_bytes, kernel->scratch_bytes);
    plan.merges_requests |= kernel->merging != nullptr;
    plan.steps.push_back({.kernel = *std::move(kernel),
                          .inputs = BuffersOf(layout, node.inputs),
                          .outputs = BuffersOf(layout, node.outputs),
                          .op = std::string(node.op->name()),
                          .sources = std::move(node.sources),
                          .note = std::move(node.note),
                          .input_infos = InfosOf(graph, node.inputs),
                          .output_infos = std::move(outputs)});
  }
  plan.max_requests = MaxRequests(plan, options);
  return plan;
}

}  // namespace octavo
