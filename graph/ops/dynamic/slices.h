// Takes tensors apart along an axis and puts them together, into a request's memory.
#pragma once

#include <cstdint>
#include <span>

#include "graph/ops/dynamic/dynamic_call.h"

namespace octavo {

// The axis and the positions are in range.
absl::StatusOr<Tensor> CopyRange(const Tensor& tensor, int axis, int64_t first, int64_t count,
                                 DynamicCall& call);
// One position, without the axis.
absl::StatusOr<Tensor> CopySlice(const Tensor& tensor, int axis, int64_t position,
                                 DynamicCall& call);
absl::StatusOr<Tensor> CopyPositions(const Tensor& tensor, int axis,
                                     std::span<const int64_t> positions, DynamicCall& call);

struct JoinRule {
  // Of the result; it may count from the end.
  int64_t axis = 0;
  // The parts lack that axis.
  bool stacks = false;
  bool reverses = false;
};

absl::StatusOr<Tensor> Join(const Sequence& parts, JoinRule rule, DynamicCall& call);

}  // namespace octavo
