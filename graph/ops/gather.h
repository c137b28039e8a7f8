// ONNX's Gather.
#pragma once

#include "graph/op.h"

namespace octavo {

class GatherOp final : public Op {
 public:
  explicit GatherOp(int64_t axis) : axis_(axis) {}

  // As the model states it, so it may count from the end.
  int64_t axis() const { return axis_; }

  std::string_view name() const override { return "Gather"; }
  OpTraits traits() const override { return {.layout = Layout::kAny, .selects_elements = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  int64_t axis_;
};

}  // namespace octavo
