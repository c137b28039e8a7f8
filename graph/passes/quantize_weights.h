#pragma once

#include "absl/status/status.h"
#include "graph/graph.h"

namespace octavo {

// At load, once constants are folded: turns float products with constant weights into integer ones,
// and keeps large tables in 8 bits. Weights get a scale for each output channel, and a table for
// each row. Inputs get a range for each token or image as they come, so no samples are needed.
absl::Status QuantizeWeights(Graph& graph);

}  // namespace octavo
