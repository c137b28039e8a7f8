#pragma once

#include "graph/graph.h"
#include "graph/passes/decisions.h"

namespace octavo {

// Chooses the order in which each tensor's axes are stored, on a specialized graph. Afterwards
// every info is a stored shape, and inputs and outputs are as the model states them.
//
// With `lazy`, a transpose only relabels its input, and bytes move when a reader needs another
// order. So a CNN stays channels-last from its first convolution to its last.
void AssignLayouts(Graph& graph, bool lazy, Decisions& decisions);

}  // namespace octavo
