#include "kernels/cpu/strided_loop.h"

#include <algorithm>

#include "kernels/parallel.h"

namespace octavo::cpu {

Shape BroadcastStrides(std::span<const int64_t> shape, std::span<const int64_t> broadcast_shape) {
  Shape strides = Strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), broadcast_shape.size() - shape.size(), 0);
  return strides;
}

StridedLoop::StridedLoop(std::span<const int64_t> shape, const std::vector<Shape>& strides)
    : count_(ElementCount(shape)) {
  const auto continues = [](const Axis& inner, const Axis& outer) {
    return std::ranges::equal(inner.strides, outer.strides, [&](int64_t step, int64_t next) {
      return step * inner.size == next;
    });
  };
  for (size_t index = shape.size(); index-- > 0;) {
    if (shape[index] == 1) continue;
    Axis axis{shape[index], {}};
    for (size_t i = 0; i < strides.size(); ++i) axis.strides[i] = strides[i][index];
    if (!axes_.empty() && continues(axes_.back(), axis)) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  while (axes_.size() < 2) axes_.push_back({1, {}});
}

StridedLoop StridedLoop::Broadcasting(std::span<const int64_t> shape, std::vector<Shape> operands) {
  for (Shape& operand : operands) operand = BroadcastStrides(operand, shape);
  return {shape, operands};
}

void StridedLoop::ParallelForEach(Body body) const {
  ParallelFor(count_, kElementsPerThread,
              [&](int64_t begin, int64_t end) { Walk(begin, end, body); });
}

void StridedLoop::Walk(int64_t begin, int64_t end, Body body) const {
  if (begin >= end) return;
  std::array<int64_t, kMaxAxes> position{};
  int64_t rest = begin;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    position[axis] = rest % axes_[axis].size;
    rest /= axes_[axis].size;
  }

  const int64_t width = axes_[0].size;
  Block block{.dense = begin, .row_strides = axes_[1].strides, .column_strides = axes_[0].strides};
  while (block.dense < end) {
    const int64_t left = end - block.dense;
    block.columns = std::min(width - position[0], left);
    block.rows = block.columns < width ? 1 : std::min(axes_[1].size - position[1], left / width);
    block.offsets = {};
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      for (size_t i = 0; i < block.offsets.size(); ++i) {
        block.offsets[i] += position[axis] * axes_[axis].strides[i];
      }
    }
    body(block);

    block.dense += block.rows * block.columns;
    position[0] = 0;
    position[1] += block.rows;
    for (size_t axis = 1; axis + 1 < axes_.size() && position[axis] == axes_[axis].size; ++axis) {
      position[axis] = 0;
      ++position[axis + 1];
    }
  }
}

}  // namespace octavo::cpu
