// The float matrix product, which Gemm also lowers to.
#pragma once

#include "graph/op.h"
#include "kernels/float_epilogue.h"

namespace octavo {

// ONNX's MatMul. Only the last fusing pass adds a bias and a residual, as inputs 2 and 3, or an
// epilogue.
class MatMulOp final : public Op {
 public:
  explicit MatMulOp(FloatEpilogue epilogue = {}, bool matrices_only = false)
      : epilogue_(epilogue), matrices_only_(matrices_only) {}

  std::string_view name() const override { return "MatMul"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  FloatEpilogue epilogue_;
  bool matrices_only_;
};

}  // namespace octavo
