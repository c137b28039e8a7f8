#include "graph/passes/pipeline.h"

#include "graph/passes/fuse_float_patterns.h"

namespace octavo {

absl::Status Fuse(Graph& graph, SharedConstants& shared) {
  FuseFloatPatterns(graph);
  ABSL_RETURN_IF_ERROR(FoldRemainingConstants(graph, shared));
  FuseFloatEpilogues(graph);
  return absl::OkStatus();
}

}  // namespace octavo
