// Joins the elementwise float operators that the other passes have left, and the conversions at
// either end of them, into steps that pass over their data once.
#pragma once

#include "graph/graph.h"

namespace octavo {

void ChainElementwise(Graph& graph);

}  // namespace octavo
