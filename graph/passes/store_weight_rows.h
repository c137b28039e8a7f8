#pragma once

#include "graph/graph.h"

namespace octavo {

// At load: stores the 8-bit weights of convolutions, and of products that transpose them, in the
// order that the kernels read them. Otherwise a model would hold a copy in each order.
void StoreWeightRows(Graph& graph);

}  // namespace octavo
