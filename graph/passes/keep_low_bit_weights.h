#pragma once

#include "graph/graph.h"

namespace octavo {

// At load: a float MatMul or Gather of dequantized 4-bit or 8-bit constants comes to read the codes
// themselves, which folding would otherwise expand to float. The answer keeps its bytes. A product
// that may yet become an integer one is left alone.
void KeepLowBitWeights(Graph& graph);

}  // namespace octavo
