#include "graph/ops/dynamic/slices.h"

#include "graph/ops/operands.h"
#include "kernels/cpu/copy.h"

namespace octavo {
namespace {

absl::StatusOr<Tensor> AllocateResized(const Tensor& like, int axis, int64_t size,
                                       DynamicCall& call) {
  TensorInfo info = like.info();
  info.shape[axis] = size;
  return call.context().Allocate(std::move(info));
}

absl::StatusOr<Shape> JoinedShape(const Sequence& parts, int axis, bool stacks) {
  const Shape& first = parts.items().front().shape();
  Shape shape = first;
  if (!stacks) shape[axis] = 0;
  for (const Tensor& part : parts.items()) {
    Shape others = part.shape();
    if (!stacks && others.size() == first.size()) others[axis] = first[axis];
    if (others != first) {
      return Invalid(
          "shapes ", FormatShape(first), " and ", FormatShape(part.shape()),
          stacks ? " must be equal to be stacked along axis " : " may differ only on axis ", axis);
    }
    if (stacks) continue;
    shape[axis] += part.shape()[axis];
    ABSL_RETURN_IF_ERROR(CheckShape(shape));
  }
  if (stacks) shape.insert(shape.begin() + axis, parts.size());
  return shape;
}

}  // namespace

absl::StatusOr<Tensor> CopyRange(const Tensor& tensor, int axis, int64_t first, int64_t count,
                                 DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(Tensor result, AllocateResized(tensor, axis, count, call));
  if (!call.pacer().Allows(result.count())) return call.Stopped();
  if (result.count() == 0) return result;
  const AxisSplit split(tensor.shape(), axis);
  const int64_t bytes = split.inner * ElementBytes(tensor.info());
  cpu::CopyRows(tensor.data() + first * bytes, split.size * bytes, result.mutable_data(),
                count * bytes, split.outer, count * bytes);
  return result;
}

absl::StatusOr<Tensor> CopySlice(const Tensor& tensor, int axis, int64_t position,
                                 DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(const Tensor slice, CopyRange(tensor, axis, position, 1, call));
  Shape shape = slice.shape();
  shape.erase(shape.begin() + axis);
  return slice.Reshaped(std::move(shape));
}

absl::StatusOr<Tensor> CopyPositions(const Tensor& tensor, int axis,
                                     std::span<const int64_t> positions, DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(Tensor result, AllocateResized(tensor, axis, std::ssize(positions), call));
  if (result.count() == 0) return result;
  const AxisSplit split(tensor.shape(), axis);
  const int64_t bytes = split.inner * ElementBytes(tensor.info());
  std::byte* to = result.mutable_data();
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const int64_t position : positions) {
      cpu::CopyBytes(tensor.data() + (outer * split.size + position) * bytes, to, bytes);
      to += bytes;
    }
  }
  return result;
}

absl::StatusOr<Tensor> Join(const Sequence& parts, JoinRule rule, DynamicCall& call) {
  if (parts.size() == 0) return Invalid("the sequence is empty, so the result has no shape");
  const size_t rank = parts.items().front().shape().size() + (rule.stacks ? 1 : 0);
  ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(rule.axis, rank));
  ABSL_ASSIGN_OR_RETURN(Shape shape, JoinedShape(parts, axis, rule.stacks));
  ABSL_ASSIGN_OR_RETURN(Tensor result, call.context().Allocate({parts.type(), std::move(shape)}));
  if (result.count() == 0) return result;
  const int64_t rows = AxisSplit(result.shape(), axis).outer;
  const int64_t row_bytes = static_cast<int64_t>(result.bytes()) / rows;
  std::byte* to = result.mutable_data();
  for (int64_t i = 0; i < parts.size(); ++i) {
    const Tensor& part = parts.items()[rule.reverses ? parts.size() - 1 - i : i];
    if (!call.pacer().Allows(part.count())) return call.Stopped();
    const int64_t bytes = static_cast<int64_t>(part.bytes()) / rows;
    cpu::CopyRows(part.data(), bytes, to, row_bytes, rows, bytes);
    to += bytes;
  }
  return result;
}

}  // namespace octavo
