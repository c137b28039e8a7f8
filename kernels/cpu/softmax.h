// Softmax along the middle axis of a float32 [outer, size, inner] tensor.
#pragma once

#include <cstdint>

#include "kernels/shape.h"

namespace octavo::cpu {

struct SoftmaxShape {
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
  // Gives the logarithm of the result.
  bool log = false;
};

void Softmax(const SoftmaxShape& shape, const float* input, float* output);

// Softmax(input * scale + mask) along the last axis of `shape`. `mask` may be null; if not, it has
// that same last axis, and its other axes broadcast.
void MaskedSoftmax(const Shape& shape, const float* input, float scale, const Shape& mask_shape,
                   const float* mask, float* output);

}  // namespace octavo::cpu
