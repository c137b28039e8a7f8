// Elementwise operators from 8 bits to 8 bits, which only the passes make.
#pragma once

#include "graph/op.h"
#include "kernels/cpu/quantize.h"
#include "kernels/cpu/quantized_binary.h"

namespace octavo {

// Two inputs, which broadcast.
class QuantizedBinaryOp final : public Op {
 public:
  explicit QuantizedBinaryOp(const cpu::QuantizedBinary& binary) : binary_(binary) {}

  const cpu::QuantizedBinary& binary() const { return binary_; }

  std::string_view name() const override;
  OpTraits traits() const override {
    return {.data_inputs = kAllInputs, .layout = Layout::kAny, .elementwise = true};
  }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  cpu::QuantizedBinary binary_;
};

class LookUpOp final : public Op {
 public:
  LookUpOp(const ByteTable& table, DataType output_type)
      : table_(table), output_type_(output_type) {}

  const ByteTable& table() const { return table_; }

  std::string_view name() const override { return "LookUp"; }
  OpTraits traits() const override { return {.layout = Layout::kAny, .elementwise = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  ByteTable table_;
  DataType output_type_;
};

}  // namespace octavo
