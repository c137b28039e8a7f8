// Pooling of channels-last tensors. Of a window that holds only padding, the maximum is the type's
// least value and the average is zero.
#pragma once

#include "kernels/pool_shape.h"
#include "kernels/quantization.h"
#include "kernels/stop.h"

namespace octavo::cpu {

// `type` is float32, uint8 or int8.
void MaxPool(const PoolShape& shape, DataType type, const void* input, void* output,
             const Stop* stop = nullptr);

void AveragePool(const PoolShape& shape, const float* input, float* output,
                 const Stop* stop = nullptr);

// The most input positions in a window whose 8-bit sum is sure to fit int32.
inline constexpr int64_t kMaxQuantizedPoolTaps = int64_t{1} << 23;

// Sums in integers and rounds once, ties to even.
void AveragePool(const PoolShape& shape, const Quantization& from, const void* input,
                 const Quantization& to, void* output, const Stop* stop = nullptr);

}  // namespace octavo::cpu
