// Affine quantization as ONNX defines it: an integer q stands for (q - zero_point) * scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/data_type.h"

namespace octavo {

// Of a whole tensor of uint8 or int8.
struct Quantization {
  DataType type = DataType::kUint8;
  float scale = 1;
  int32_t zero_point = 0;

  int32_t min() const { return type == DataType::kInt8 ? -128 : 0; }
  int32_t max() const { return min() + 255; }

  // Rounds ties to even, then adds the zero point and saturates. NaN gives min().
  int32_t Quantize(float value) const {
    const float shifted = std::nearbyint(value / scale) + static_cast<float>(zero_point);
    if (!(shifted > static_cast<float>(min()))) return min();
    return static_cast<int32_t>(std::min(shifted, static_cast<float>(max())));
  }
  float Dequantize(int32_t value) const { return static_cast<float>(value - zero_point) * scale; }

  bool operator==(const Quantization&) const = default;
};

// XOR with this turns a byte of an 8-bit type into an unsigned one, 128 higher if it was signed.
constexpr uint8_t SignFlip(DataType type) { return type == DataType::kInt8 ? 0x80 : 0; }

// Bounds on a real value. ReLU is {0, infinity}.
struct Clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  float Apply(float value) const { return std::min(std::max(value, min), max); }
  // This clamp followed by `next`, as one.
  Clamp Then(const Clamp& next) const { return {next.Apply(min), next.Apply(max)}; }
  bool operator==(const Clamp&) const = default;
};

}  // namespace octavo
