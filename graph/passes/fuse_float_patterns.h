// Fusions among float operators, on a specialized graph. They may change a result by float32's
// rounding, and never cross a quantization.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Finds the operators that exporters spell out: LayerNormalization, GELU by erf, and attention's
// scaled and masked Softmax. Runs first, so that later passes see one node for each.
void FuseFloatPatterns(Graph& graph);

// Moves bias, GELU, residual sum and clamp into the float Conv or MatMul before them. Runs last:
// other passes know those two only in their ONNX form.
void FuseFloatEpilogues(Graph& graph);

}  // namespace octavo
