#pragma once

#include "graph/graph.h"

namespace octavo {

// Folds TensorFlow's fixed-point steps into the integer product before them: its own rescaling, a
// bias, a residual sum, clips and requantizations. Each keeps its rounding and its clamp.
void FuseRescales(Graph& graph);

}  // namespace octavo
