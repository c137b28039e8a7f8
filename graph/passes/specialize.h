// Works out a graph's shapes for one request, and sorts the values that follow from them:
//
//   constant   the same for the whole class of shapes, and so visible to the passes
//   bound      needed for a shape, and computed anew for each signature (Value::bound)
//   neither    left to a step
#pragma once

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"

namespace octavo {

// The most that the bound values of one signature may take.
inline constexpr size_t kMaxBoundBytes = size_t{16} << 20;

// Marks the small values that follow from shapes but are equal for two requests, such as the size
// of a head. This is a guess, for speed alone: a class checks whatever it has taken to be constant.
std::vector<bool> FindSteadyValues(const Graph& graph, std::span<const Tensor> first,
                                   std::span<const Tensor> second);

// Gives every value its info and contents, and makes each choice between branches. All the nodes
// that the outputs need stay.
absl::Status Specialize(Graph& graph, std::span<const Tensor> inputs,
                        const std::vector<bool>& steady);

// Drops the nodes whose results are constant or bound.
void RemoveKnownNodes(Graph& graph);

// A tensor that owns its bytes, and in which each bool is 0 or 1.
Tensor CleanCopy(const Tensor& input);

// A client may send any byte for true, and a C++ bool may only hold 0 or 1.
void CopyClean(const Tensor& input, std::byte* destination);

}  // namespace octavo
