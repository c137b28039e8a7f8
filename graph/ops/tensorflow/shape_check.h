// Lets a lowering state a rule about shapes, in its caller's own terms, before they are known.
#pragma once

#include <functional>
#include <utility>

#include "graph/op.h"

namespace octavo {

// Gives input 0 unchanged, and takes no step. Planning fails if `check` refuses the inputs.
class ShapeCheckOp final : public Op {
 public:
  explicit ShapeCheckOp(std::function<absl::Status(const Operands&)> check)
      : check_(std::move(check)) {}

  std::string_view name() const override { return "ShapeCheck"; }
  OpTraits traits() const override { return {.view = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(check_(inputs));
    return TensorInfos{inputs[0]};
  }

 private:
  std::function<absl::Status(const Operands&)> check_;
};

}  // namespace octavo
