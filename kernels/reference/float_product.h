// Float products with double sums, on tensors laid out as ONNX has them.
#pragma once

#include "kernels/tensor.h"
#include "kernels/window.h"

namespace octavo::reference {

// `bias` may be null.
Tensor FloatConv(const Tensor& input, const Tensor& weights, const Tensor* bias,
                 const Window& window);

// `window` is that of the convolution from the result back to `input`.
Tensor FloatConvTranspose(const Tensor& input, const Tensor& weights, int64_t groups,
                          const Window& window);

// Both have one rank, at least 2.
Tensor FloatMatMul(const Tensor& left, const Tensor& right);

}  // namespace octavo::reference
