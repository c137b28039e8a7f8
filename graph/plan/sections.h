// Cuts a graph wherever a shape depends on data. Each static section can be planned from the shapes
// of its inputs and the contents of a few small ones.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace octavo {

struct Section {
  // Values of the whole graph.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The whole graph's node, if this is one DynamicOp.
  const Node* dynamic = nullptr;
  // Otherwise, with a port for each input and output. Only a request's inputs have a shape.
  Graph graph;
};

// Whether the graph is one static section as it stands.
bool IsStatic(const Graph& graph);

// In the order in which to run them. Every node goes as early as it can, so that what precedes the
// first cut is one section.
std::vector<Section> CutIntoSections(const Graph& graph);

}  // namespace octavo
