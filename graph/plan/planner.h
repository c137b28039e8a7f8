#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/plan/plan.h"
#include "graph/plan/program_options.h"
#include "graph/weight_cache.h"

namespace octavo {

// Specializes the graph to one request's inputs, runs the passes, lays out the arena and compiles
// each step.
absl::StatusOr<Plan> MakePlan(Graph graph, std::span<const Tensor> inputs,
                              const ProgramOptions& options, WeightCache& weights);

}  // namespace octavo
