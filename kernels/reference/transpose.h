#pragma once

#include "kernels/tensor.h"

namespace octavo::reference {

Tensor Transpose(const Tensor& input, const Permutation& permutation);

}  // namespace octavo::reference
