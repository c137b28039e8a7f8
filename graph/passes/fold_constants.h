// Computes what is the same for every request. Dequantized constants wait until the passes have had
// their chance to keep them as integers.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "graph/weight_cache.h"

namespace octavo {

// A few bytes of model can describe a huge constant. Nodes that expand their inputs fold until this
// much is spent on a class of shapes; the rest run with each request, under the arena limit.
inline constexpr size_t kFoldingBudgetBytes = size_t{16} << 20;

// Whether the op can run before the layout pass, if its inputs are known.
bool CanEvaluate(const Op& op);

// Marks each value whose contents some operator needs at plan time.
std::vector<bool> FindPlanTimeValues(const Graph& graph);

bool WaitsForThePasses(const Node& node, const std::vector<bool>& plan_time);

// At load: folds the nodes that read only constants, and then applies KeepLowBitWeights.
absl::Status FoldConstants(Graph& graph);

// Where folded tensors go so that all classes share one copy.
struct SharedConstants {
  WeightCache& cache;
  // The class must hold these to keep the entries alive.
  std::vector<std::shared_ptr<const void>> entries;
};

// On a specialized graph: folds whatever is left, dequantization included.
absl::Status FoldRemainingConstants(Graph& graph, SharedConstants& shared);

}  // namespace octavo
