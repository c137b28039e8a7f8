#pragma once

#include "graph/graph.h"

namespace octavo {

// At load: turns a quantized ConvTranspose of images into a Conv, which can run in integers, with a
// channel for each place within a stride, and a DepthToSpace that puts the places side by side.
void SplitConvTransposes(Graph& graph);

}  // namespace octavo
