// The one integer convolution and matrix product that every quantized form lowers to.
// kernels/epilogue.h has the formula.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/op.h"
#include "graph/ops/conv.h"
#include "kernels/epilogue.h"

namespace octavo {

namespace product {
class PackedWeights;
}

// One for each matrix of a stack.
using WeightStack = std::vector<std::unique_ptr<const product::PackedWeights>>;

// With ConvAttributes, the shapes are those of ONNX's Conv and a channel is an output channel.
// Without, they are those of MatMul and a channel is a column. Any operand may be given at run
// time.
class IntegerProductOp final : public Op {
 public:
  // All but the first two are optional. Only the element count of a parameter matters, not its
  // shape.
  enum Input : uint8_t {
    kInput,            // uint8 or int8
    kWeights,          // uint8 or int8
    kInputZeroPoint,   // the input's type; one, or one per batch entry (Conv) or per row (MatMul)
    kWeightZeroPoint,  // the weights' type, or int32; one, or one per channel
    kIntegerBias,      // int32; one, or one per channel
    kInputScale,       // float32; one, or one per batch entry or row
    kScale,            // float32; one, or one per channel
    kBias,             // float32; one, or one per channel
    kResidual,         // 8-bit or float32, or int32 with integer stages; the output's shape
    kInputCount,
  };

  // With `packed`, the weights' operand is not read.
  IntegerProductOp(std::optional<ConvAttributes> conv, Epilogue epilogue,
                   std::shared_ptr<const WeightStack> packed = nullptr)
      : conv_(std::move(conv)), epilogue_(std::move(epilogue)), packed_(std::move(packed)) {}

  OpPtr WithEpilogue(Epilogue epilogue) const {
    return std::make_shared<IntegerProductOp>(conv_, std::move(epilogue), packed_);
  }

  const std::optional<ConvAttributes>& conv() const { return conv_; }
  const Epilogue& epilogue() const { return epilogue_; }

  std::string_view name() const override { return conv_ ? "IntegerConv" : "IntegerMatMul"; }
  OpTraits traits() const override;
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  // A sum that leaves int32 fails its request with INVALID_ARGUMENT.
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  std::optional<ConvAttributes> conv_;
  Epilogue epilogue_;
  std::shared_ptr<const WeightStack> packed_;
};

}  // namespace octavo
