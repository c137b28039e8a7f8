#pragma once

#include "graph/graph.h"
#include "graph/passes/decisions.h"

namespace octavo {

// Keeps data in 8 bits across the operators that only select elements, by moving each Dequantize
// later and each Quantize earlier, and cancels those that then meet. Changes no result.
void MoveQuantization(Graph& graph, Decisions& decisions);

}  // namespace octavo
