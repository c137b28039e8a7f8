// Dequantize, add or multiply, clamp and quantize in one loop, with the same bytes as the four.
#pragma once

#include <cstdint>

#include "kernels/quantization.h"
#include "kernels/shape.h"

namespace octavo::cpu {

struct QuantizedBinary {
  enum class Kind : uint8_t { kAdd, kSubtract, kMultiply };

  Kind kind = Kind::kAdd;
  Quantization left;
  Quantization right;
  Clamp clamp;
  Quantization output;
};

// A broadcast with its axes merged wherever both sides allow, so that the last one is long.
struct BroadcastRuns {
  // The shapes must broadcast to `output`.
  BroadcastRuns(const Shape& left, const Shape& right, const Shape& output);

  Shape sizes;
  // Zero where a side is repeated.
  Shape left_strides;
  Shape right_strides;
};

void Combine(const QuantizedBinary& binary, const BroadcastRuns& runs, const uint8_t* left,
             const uint8_t* right, uint8_t* output);

}  // namespace octavo::cpu
