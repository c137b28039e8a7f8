#include "server/core/model.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/dynamic_op.h"
#include "kernels/errors.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// A path through a branch or loop takes in its deepest body, once.
size_t Depth(const Graph& graph) {
  std::vector<size_t> depths(graph.values.size());
  size_t deepest = 0;
  for (const Node& node : graph.nodes) {
    size_t depth = 1;
    for (const ValueId input : node.inputs) {
      if (input != kOmitted) depth = std::max(depth, depths[input] + 1);
    }
    if (const auto* op = dynamic_cast<const DynamicOp*>(node.op.get())) {
      const size_t outside = depth;
      for (const Graph& body : op->bodies()) depth = std::max(depth, outside + Depth(body));
    }
    for (const ValueId output : node.outputs) {
      if (output != kOmitted) depths[output] = depth;
    }
    deepest = std::max(deepest, depth);
  }
  return deepest;
}

}  // namespace

absl::Status Model::CheckReady() const {
  if (program != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("model '", name, version.empty() ? "'" : "' version ", version,
                   unloaded ? " has been unloaded" : " did not load: ", error.message()));
}

absl::StatusOr<std::shared_ptr<const Program>> LoadProgram(Graph graph,
                                                           const LoadOptions& options) {
  if (const size_t depth = Depth(graph); depth > options.max_graph_depth) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the graph is ", depth, " nodes deep, above the limit of ", options.max_graph_depth));
  }
  SetKernelThreads(options.kernel_threads);
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program,
                        Program::Create(std::move(graph), options.program));
  ABSL_RETURN_IF_ERROR(program->WarmUp());
  return program;
}

}  // namespace octavo
