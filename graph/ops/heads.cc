#include "graph/ops/heads.h"

#include <memory>

#include "graph/ops/transpose.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

// Both directions pass through [batch, head, position, head, feature], in which the head axis of
// the form not in use has size 1.
ValueId MoveAxis(Lowering& lowering, ValueId value) {
  return lowering.Add(std::make_shared<TransposeOp>(Permutation{0, 1, 3, 2, 4}), {value});
}

}  // namespace

ValueId UnpackHeads(Lowering& lowering, ValueId value, int64_t heads) {
  const auto split = [heads](const Operands& inputs) -> absl::StatusOr<Shape> {
    const Shape& x = inputs[0].shape;
    if (x.size() == 4) return Shape{x[0], x[1], x[2], 1, x[3]};
    if (x.size() == 3 && heads > 0 && x[2] % heads == 0)
      return Shape{x[0], 1, x[1], heads, x[2] / heads};
    return Invalid("shape ", FormatShape(x), " must have rank 4, or rank 3 and divide into ", heads,
                   " heads");
  };
  const auto merge = [](const Operands& inputs) {
    const Shape& x = inputs[0].shape;
    return Shape{x[0], x[1] * x[2], x[3], x[4]};
  };
  const ValueId moved = MoveAxis(lowering, lowering.Add(MakeViewOp("SplitAxes", split), {value}));
  return lowering.Add(MakeViewOp("MergeAxes", merge), {moved});
}

absl::StatusOr<ValueId> PackHeadsLike(Lowering& lowering, ValueId value, ValueId original) {
  // Input 1 is the original's shape.
  const auto split = [](const Operands& inputs) {
    const Shape& x = inputs[0].shape;
    return inputs[1].count() == 4 ? Shape{x[0], x[1], 1, x[2], x[3]}
                                  : Shape{x[0], 1, x[1], x[2], x[3]};
  };
  const auto merge = [](const Operands& inputs) {
    const Shape& x = inputs[0].shape;
    return inputs[1].count() == 4 ? Shape{x[0], x[1], x[2], x[4]} : Shape{x[0], x[2], x[3] * x[4]};
  };
  ABSL_ASSIGN_OR_RETURN(const ValueId shape, lowering.Add("Shape", {original}));
  const ValueId moved =
      MoveAxis(lowering, lowering.Add(MakeViewOp("SplitAxes", split), {value, shape}));
  return lowering.Add(MakeViewOp("MergeAxes", merge), {moved, shape});
}

}  // namespace octavo
