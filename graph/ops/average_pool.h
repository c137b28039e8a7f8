// ONNX's AveragePool and GlobalAveragePool, in float32 and between two quantizations.
#pragma once

#include "graph/op.h"
#include "kernels/quantization.h"

namespace octavo {

// One op for dequantize by `in`, `pool`, quantize by `out`; null unless `pool` is a float average
// pool. Its Infer refuses a window so large that the sum could leave int32.
OpPtr QuantizedAveragePool(const Op& pool, Quantization in, Quantization out);

}  // namespace octavo
