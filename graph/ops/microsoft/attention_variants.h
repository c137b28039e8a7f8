// onnxruntime's forms of attention, which lower to ONNX's.
#pragma once

#include "graph/ops/registry.h"

namespace octavo {

// com.microsoft.Attention, which makes its own queries, keys and values. It shares its name, and so
// its entry point, with ONNX's operator.
absl::Status LowerProjectedAttention(Lowering& lowering);

}  // namespace octavo
