// Vectorized functions of two float32 tensors, with broadcasting.
#pragma once

#include <cstdint>

#include "kernels/cpu/strided_loop.h"

namespace octavo::cpu {

// Each rounds once, as IEEE 754 says. kMax and kMin give NaN if either operand is NaN.
enum class Arithmetic : uint8_t { kAdd, kSub, kMul, kDiv, kMax, kMin, kPRelu };

// `loop` comes from StridedLoop::Broadcasting, with the shapes of `left` and `right`.
void CombineFloats(Arithmetic function, const StridedLoop& loop, const float* left,
                   const float* right, float* output);

}  // namespace octavo::cpu
