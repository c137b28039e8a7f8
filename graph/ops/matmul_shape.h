// The shape rule of NumPy's matmul, which the float and integer products share.
#pragma once

#include "absl/status/statusor.h"
#include "kernels/shape.h"

namespace octavo {

// A stack of [rows, depth] × [depth, columns] products.
struct MatMulShape {
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
  // Leading axes, all of one rank. A side has size 1 where it is broadcast.
  Shape stack;
  Shape left_stack;
  Shape right_stack;
  Shape output;

  // Which matrix of a side, given its leading axes, takes part in product number `index`.
  int64_t MatrixIndex(const Shape& side_stack, int64_t index) const;
};

absl::StatusOr<MatMulShape> ResolveMatMul(const Shape& left, const Shape& right);

}  // namespace octavo
