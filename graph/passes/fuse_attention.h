#pragma once

#include "graph/graph.h"

namespace octavo {

// Makes one step of float attention as exporters spell it out: a MatMul, any scales and masks, a
// Softmax and another MatMul. The step also takes in the transposes that split and merge the heads,
// and the copies that let several heads share their keys. Runs before FuseFloatPatterns, which
// would take the Softmax.
void FuseAttention(Graph& graph);

}  // namespace octavo
