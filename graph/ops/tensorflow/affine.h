// TensorFlow's conversions between float32 and integers. Input 0 is the tensor, and input 1 a table
// of rules as kernels/cpu/affine.h describes it: [rows, 1], or [rows, size of `axis`].
#pragma once

#include "graph/op.h"
#include "kernels/cpu/affine.h"

namespace octavo {

// The type and shape of a table of `channels` rules.
template <typename Rule>
TensorInfo RuleTableInfo(int64_t channels) {
  return {DataType::kFloat64, {Rule::kRows, channels}};
}

class AffineQuantizeOp final : public Op {
 public:
  AffineQuantizeOp(int axis, cpu::Rounding rounding, DataType output_type)
      : axis_(axis), rounding_(rounding), output_type_(output_type) {}

  std::string_view name() const override { return "AffineQuantize"; }
  OpTraits traits() const override { return {.layout = Layout::kAny}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  int axis_;
  cpu::Rounding rounding_;
  DataType output_type_;
};

class AffineDequantizeOp final : public Op {
 public:
  explicit AffineDequantizeOp(int axis) : axis_(axis) {}

  std::string_view name() const override { return "AffineDequantize"; }
  OpTraits traits() const override { return {.layout = Layout::kAny}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  int axis_;
};

}  // namespace octavo
