// The shape and operands of an integer convolution. A matrix product is a convolution with no
// window, whose batch entries are the rows. kernels/epilogue.h has the formula.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/quantization.h"
#include "kernels/window.h"

namespace octavo {

class Stop;

// The input is [batch, position..., input_channels()] and the output [batch, position...,
// channels()].
struct ProductShape {
  int64_t batch = 1;
  Window window;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t channels() const { return groups * group_outputs; }
  // Products per sum.
  int64_t depth() const { return window.taps() * group_inputs; }
  int64_t positions() const { return batch * window.output_positions(); }
  int64_t input_count() const { return batch * window.input_positions() * input_channels(); }
  bool IsDepthwise() const { return groups > 1 && group_inputs == 1 && group_outputs == 1; }
};

// Weights as [tap, input of the group, channel], which for a matrix product is the matrix itself.
struct ProductWeights {
  DataType type = DataType::kInt8;
  const void* values = nullptr;
  // None, one, or one per channel.
  std::span<const int32_t> zero_points;
};

struct ProductOperands {
  DataType input_type = DataType::kUint8;
  const void* input = nullptr;
  // None, or one for each of so many equal runs of batch entries. The shorter count divides the
  // longer. Zero points are bytes of the input's type.
  std::span<const uint8_t> input_zero_points;
  std::span<const float> input_scales;
  // None, one, or one per channel.
  std::span<const int32_t> integer_bias;
  std::span<const float> scales;
  std::span<const float> bias;
  const void* residual = nullptr;
  void* output = nullptr;
  // May be null.
  const Stop* stop = nullptr;
};

// Item `index` of `count`, from a parameter that is omitted or gives one value to each equal run.
template <typename T>
T ValueFor(std::span<const T> values, int64_t index, int64_t count, T omitted) {
  return values.empty() ? omitted : values[index / (count / std::ssize(values))];
}

}  // namespace octavo
