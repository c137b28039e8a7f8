#include "kernels/reference/transpose.h"

#include <cstring>

namespace octavo::reference {

Tensor Transpose(const Tensor& input, const Permutation& permutation) {
  Tensor output = Tensor::Allocate({input.type(), Permute(input.shape(), permutation)});
  const Shape source_strides = Permute(Strides(input.shape()), permutation);
  const Shape strides = Strides(output.shape());
  const size_t size = ElementSize(input.type());
  for (int64_t index = 0; index < output.count(); ++index) {
    int64_t source = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      source += index / strides[axis] % output.shape()[axis] * source_strides[axis];
    }
    std::memcpy(output.mutable_data() + index * size, input.data() + source * size, size);
  }
  return output;
}

}  // namespace octavo::reference
