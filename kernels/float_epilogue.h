// What a float convolution or matrix product does to each sum before storing it.
//
//   out = clamp((gelu ? GELU(sum + bias) : sum + bias) + residual)
//
// The bias and the residual are optional operands.
#pragma once

#include "kernels/quantization.h"

namespace octavo {

struct FloatEpilogue {
  bool gelu = false;
  Clamp clamp;

  bool operator==(const FloatEpilogue&) const = default;
};

}  // namespace octavo
