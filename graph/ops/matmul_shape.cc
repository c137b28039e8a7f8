#include "graph/ops/matmul_shape.h"

#include <algorithm>

#include "kernels/errors.h"

namespace octavo {
namespace {

Shape LeadingAxes(const Shape& shape, size_t rank) {
  Shape leading(shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2));
  leading.insert(leading.begin(), rank - leading.size(), 1);
  return leading;
}

}  // namespace

int64_t MatMulShape::MatrixIndex(const Shape& side_stack, int64_t index) const {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (size_t axis = stack.size(); axis-- > 0;) {
    matrix += index % stack[axis] % side_stack[axis] * stride;
    index /= stack[axis];
    stride *= side_stack[axis];
  }
  return matrix;
}

absl::StatusOr<MatMulShape> ResolveMatMul(const Shape& left, const Shape& right) {
  if (left.empty() || right.empty()) {
    return Invalid("operands ", FormatShape(left), " and ", FormatShape(right),
                   " must have rank 1 or more");
  }
  if (left.back() != right[right.size() > 1 ? right.size() - 2 : 0]) {
    return Invalid("the inner sizes of ", FormatShape(left), " and ", FormatShape(right),
                   " must be equal");
  }
  const size_t stack_rank = std::max({left.size(), right.size(), size_t{2}}) - 2;
  MatMulShape shape{.rows = left.size() > 1 ? left[left.size() - 2] : 1,
                    .depth = left.back(),
                    .columns = right.size() > 1 ? right.back() : 1,
                    .left_stack = LeadingAxes(left, stack_rank),
                    .right_stack = LeadingAxes(right, stack_rank)};
  ABSL_ASSIGN_OR_RETURN(shape.stack, Broadcast(shape.left_stack, shape.right_stack));
  shape.output = shape.stack;
  if (left.size() > 1) shape.output.push_back(shape.rows);
  if (right.size() > 1) shape.output.push_back(shape.columns);
  ABSL_RETURN_IF_ERROR(CheckShape(shape.output));
  return shape;
}

}  // namespace octavo
