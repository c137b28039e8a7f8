// A float matrix product whose weights stay in 4 or 8 bits.
#pragma once

#include "graph/op.h"
#include "kernels/low_bit/product.h"

namespace octavo {

// Takes data, the packed weights, and then the bias and residual of float_product.h.
class LowBitProductOp final : public Op {
 public:
  LowBitProductOp(const low_bit::Format& format, low_bit::Arithmetic arithmetic)
      : product_{format, arithmetic} {}

  OpPtr WithEpilogue(const FloatEpilogue& epilogue) const;

  std::string_view name() const override { return "LowBitMatMul"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  low_bit::Product product_;
};

}  // namespace octavo
