// Pooling of [batch, channel, spatial...] tensors of any type, into float32.
#pragma once

#include "kernels/tensor.h"
#include "kernels/window.h"

namespace octavo::reference {

Tensor MaxPool(const Tensor& input, const Window& window);
Tensor AveragePool(const Tensor& input, const Window& window, bool counts_padding);

}  // namespace octavo::reference
