#pragma once

#include "graph/graph.h"

namespace octavo {

// Replaces each 8-bit value that is an elementwise function of one other 8-bit value by a look-up.
// The table comes from running the operators themselves on all 256 bytes, so no result changes.
void TabulateFunctions(Graph& graph);

}  // namespace octavo
