// The integer step behind UniformRequantize, UniformQuantizedAdd, UniformQuantizedClipByValue and
// the results of TensorFlow's uniform products.
#pragma once

#include <memory>
#include <vector>

#include "graph/op.h"
#include "kernels/cpu/rescale.h"

namespace octavo {

// Applies a rule to an int8 or int32 input. An optional int32 second input is added before the
// clamp, in which case the rules must be a bare offset and clamp.
//
// The inputs and the rules broadcast together. With more than one rule, `axes_after` says how many
// axes follow the one that they run along.
class RescaleOp final : public Op {
 public:
  // The rules must keep results within `output_type`, int8 or int32.
  RescaleOp(std::vector<cpu::RescaleRule> rules, int axes_after, DataType output_type)
      : stage_(std::make_shared<cpu::RescaleStage>(std::move(rules))),
        axes_after_(axes_after),
        output_type_(output_type) {}

  const cpu::RescaleStage& stage() const { return *stage_; }
  int axes_after() const { return axes_after_; }

  std::string_view name() const override { return "Rescale"; }
  OpTraits traits() const override { return {.data_inputs = Inputs(0, 1), .layout = Layout::kAny}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  std::shared_ptr<const cpu::RescaleStage> stage_;
  int axes_after_;
  DataType output_type_;
};

}  // namespace octavo
