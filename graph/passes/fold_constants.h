// Computes what does not depend on a request's contents, at the earliest point that it can.
// Dequantized constants wait until the passes have had their chance to keep them as integers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "graph/weight_cache.h"

namespace octavo {

// Marks each value whose contents some operator needs at plan time.
std::vector<bool> FindPlanTimeValues(const Graph& graph);

// At load: folds the nodes that read only constants.
absl::Status FoldConstants(Graph& graph);

// Per signature: gives every value its info, and folds what follows from shapes. An input whose
// contents are needed at plan time becomes a constant.
absl::Status Specialize(Graph& graph, std::span<const Tensor> inputs);

// Where folded tensors go so that all plans share one copy.
struct SharedConstants {
  WeightCache& cache;
  // The plan must hold these to keep the entries alive.
  std::vector<std::shared_ptr<const void>> entries;
};

// On a specialized graph: folds whatever is left, dequantization included.
absl::Status FoldRemainingConstants(Graph& graph, SharedConstants& shared);

}  // namespace octavo
