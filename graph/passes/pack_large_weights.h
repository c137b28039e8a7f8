#pragma once

#include "absl/status/status.h"
#include "graph/graph.h"

namespace octavo {

// At load: a large model's 8-bit matrices are packed at once, and their first form is freed. Each
// is then tied to one kernel, where a smaller model keeps the choice and the copies that it needs.
absl::Status PackLargeWeights(Graph& graph);

}  // namespace octavo
