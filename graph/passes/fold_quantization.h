#pragma once

#include "graph/graph.h"

namespace octavo {

// Turns each convolution, matrix product, average pool, sum, difference and product of dequantized
// values into its integer form. A float convolution or matrix product that stays gets a note.
void FoldQuantization(Graph& graph);

}  // namespace octavo
