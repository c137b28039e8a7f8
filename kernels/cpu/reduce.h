// Vectorized reductions of float32.
#pragma once

#include <cstdint>

#include "kernels/cpu/strided_loop.h"

namespace octavo::cpu {

// kMax and kMin give NaN if any element is NaN.
enum class Reduction : uint8_t { kSum, kSumOfSquares, kMax, kMin };

// The loop's dense tensor is the input, and the output is broadcast to it. Combines each element
// into what the output already holds, in an order that depends on the shapes alone.
void ReduceFloats(Reduction reduction, const StridedLoop& loop, const float* input, float* output);

}  // namespace octavo::cpu
