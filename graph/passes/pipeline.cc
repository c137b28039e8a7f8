#include "graph/passes/pipeline.h"

namespace octavo {

absl::Status Fuse(Graph& graph, SharedConstants& shared) {
  ABSL_RETURN_IF_ERROR(FoldRemainingConstants(graph, shared));
  return absl::OkStatus();
}

}  // namespace octavo
