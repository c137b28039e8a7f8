// Vectorized functions of one float32 tensor.
#pragma once

#include <cstdint>

namespace octavo::cpu {

// Each is ONNX's operator of that name, with its alpha and beta, unless noted.
enum class Activation : uint8_t {
  kAbs,
  // Between alpha and beta.
  kClip,
  kErf,
  kExp,
  kGelu,
  // Gelu's tanh approximation.
  kGeluTanh,
  kHardSigmoid,
  kHardSwish,
  kLeakyRelu,
  kNeg,
  kReciprocal,
  kSigmoid,
  kSqrt,
  kSwish,
  kTanh,
};

// An element's result does not depend on its position.
void Activate(Activation function, float alpha, float beta, const float* input, float* output,
              int64_t count);

}  // namespace octavo::cpu
