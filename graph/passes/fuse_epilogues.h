#pragma once

#include "graph/graph.h"

namespace octavo {

// Moves what follows each integer product into its epilogue, one operator at a time, for as long as
// the epilogue's fixed order allows. Every rounding and clamp of the model stays.
void FuseEpilogues(Graph& graph);

}  // namespace octavo
