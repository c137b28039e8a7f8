// Checks on operands that many operators share.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/op.h"
#include "graph/ops/registry.h"

namespace octavo {

absl::Status CheckSameType(const TensorInfo& a, const TensorInfo& b);

// Of int32 or int64.
absl::Status CheckIndexType(const TensorInfo& operand, std::string_view role);

// The contents of a constant input that lists sizes or axes. Empty if it is omitted.
absl::StatusOr<std::vector<int64_t>> ReadInts(const Operand& operand, std::string_view role);

// The same for one that must hold exactly one integer.
absl::StatusOr<int64_t> ReadInt(const Operand& operand, std::string_view role);

// Resolves axes that may count from the end, and refuses repeats.
absl::StatusOr<std::vector<int>> NormalizeAxes(std::span<const int64_t> axes, size_t rank);

// For a list that opset `since` turned from an attribute into input `index`: that input, or the
// attribute as a constant, or kOmitted.
ValueId IntsInput(Lowering& lowering, size_t index, std::string_view attribute, int since);

// Signed, for arithmetic on offsets.
inline int64_t ElementBytes(const TensorInfo& info) {
  return static_cast<int64_t>(ElementSize(info.type));
}

// A shape seen as [outer, size, inner] around one axis.
struct AxisSplit {
  AxisSplit(std::span<const int64_t> shape, int axis)
      : outer(ElementCount(shape.first(axis))),
        size(shape[axis]),
        inner(ElementCount(shape.subspan(axis + 1))) {}

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Where an axis of input 0, which Infer has checked, lies in the stored shapes.
inline int StoredAxisOf(const CompileArgs& args, int64_t axis) {
  return args.StoredAxis(*NormalizeAxis(axis, args.inputs[0].rank()));
}

// Puts one value per axis of the model into the order of the stored shapes.
inline Shape ToStoredOrder(const CompileArgs& args, const Shape& values) {
  return args.order.empty() ? values : Permute(values, args.order);
}

// The shape that the model gives a tensor stored as `shape`.
inline Shape ToModelOrder(const CompileArgs& args, const Shape& shape) {
  return args.order.empty() ? shape : Permute(shape, Inverse(args.order));
}

// A kernel from a function of RunArgs that cannot fail.
template <typename Function>
Kernel InfallibleKernel(Function function, std::string implementation = "loop") {
  return {.run =
              [function = std::move(function)](const RunArgs& run) {
                function(run);
                return absl::OkStatus();
              },
          .implementation = std::move(implementation)};
}

}  // namespace octavo
