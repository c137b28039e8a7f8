#pragma once

#include "absl/status/status.h"
#include "graph/graph.h"
#include "graph/passes/decisions.h"
#include "graph/passes/fold_constants.h"

namespace octavo {

// Runs the fusing passes, in order, on a specialized graph. The graph also runs without them.
absl::Status Fuse(Graph& graph, SharedConstants& shared, Decisions& decisions);

}  // namespace octavo
