// A float32 convolution or transposed convolution of channels-last tensors. A matrix product is one
// with no window, whose batch entries are the rows.
//
// Nothing is prepared for a shape, and no input is unfolded: tiles of outputs that use the same
// taps read the input in place. The bytes do not depend on the thread count or the vector width.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/float_weights.h"
#include "kernels/float_epilogue.h"
#include "kernels/stop.h"
#include "kernels/window.h"

namespace octavo::cpu {

struct FloatProductShape {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  // If transposed, see ForEachTransposedRun.
  Window window;
  bool transposed = false;

  int64_t input_channels() const { return groups * group_inputs; }
  int64_t channels() const { return groups * group_outputs; }
  bool IsDepthwise() const { return groups > 1 && group_inputs == 1 && group_outputs == 1; }
};

// Of weights as ONNX's Conv or ConvTranspose has them.
FloatWeightLayout ConvWeightLayout(const FloatProductShape& shape);

struct FloatProductOperands {
  const float* input = nullptr;
  FloatPanels weights;
  // Optional: one for each channel, and one for each output.
  const float* bias = nullptr;
  const float* residual = nullptr;
  float* output = nullptr;
  void* scratch = nullptr;
  const Stop* stop = nullptr;
};

// 0 for a matrix product.
size_t FloatProductScratchBytes(const FloatProductShape& shape);

// The output may not be empty.
void FloatProduct(const FloatProductShape& shape, const FloatEpilogue& epilogue,
                  const FloatProductOperands& operands);

}  // namespace octavo::cpu
