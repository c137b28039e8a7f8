// Softmax and standardization of float32 tensors, in double.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/tensor.h"

namespace octavo::reference {

// Names the set that the element at an index is normalized with. Sets are numbered below the
// element count.
using SetOf = absl::FunctionRef<int64_t(int64_t index)>;

Tensor Softmax(const Tensor& input, SetOf set_of, bool log);

// (x - mean) / sqrt(variance + epsilon)
Tensor Standardize(const Tensor& input, SetOf set_of, double epsilon);

}  // namespace octavo::reference
