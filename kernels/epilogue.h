// What a convolution or matrix product does to each exact sum before storing it.
//
//   sum = Σ (x - input_zero_point) * (w - weight_zero_point[c]) + integer_bias[c]     in int32
//   v   = sum * input_scale * scale[c]                                                in float32
//   v   = (unbiased ? dequantize(quantize(v)) : v) + bias[c]
//   v   = activation(gelu ? GELU(v) : v)
//   v   = inner ? dequantize(quantize(v)) : v
//   v   = clamp(v + residual)
//   out = v as float32, or rounded to int32 (ties to even, saturating), or quantize(v)
//   out = table ? table[out] : out
//
// The zero points, scales, biases and residual are operands, each optional; this file holds the
// rest. An int32 output with no scale, float bias or float residual never leaves the integers.
//
// A sum outside int32 is an error, with one exception. Quantizers give dead channels a tiny scale
// and a bias at the limit of int32, so a sum that goes on to be scaled may pass it by its bias.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/quantization.h"

namespace octavo {

// A rounding rule that takes the place of everything after `sum`. Called from several threads.
class IntegerStages {
 public:
  virtual ~IntegerStages() = default;

  // Turns the sums of channels [first_channel, first_channel + count) at one position into as many
  // elements of `output`, and may overwrite `sums`. `residual` is null or points at the residual
  // operand's elements for the same channels.
  virtual void Apply(int32_t* sums, int64_t first_channel, int64_t count, const void* residual,
                     void* output) const = 0;
};

// The output byte for each input byte.
using ByteTable = std::array<uint8_t, 256>;

struct Epilogue {
  // The rounding that a model puts between a matrix product and its bias. It excludes an integer
  // bias.
  std::optional<Quantization> unbiased;
  bool gelu = false;
  Clamp activation;
  // The rounding that a model puts between a convolution and its residual sum.
  std::optional<Quantization> inner;
  // Its type is the residual operand's; scale and zero point apply if that is 8-bit.
  Quantization residual;
  Clamp clamp;
  // Its type is float32, int32, uint8 or int8; scale and zero point apply to the last two.
  Quantization output{.type = DataType::kInt32};
  // From byte to byte of the output's type.
  std::optional<ByteTable> table;
  std::shared_ptr<const IntegerStages> integer_stages;
};

}  // namespace octavo
