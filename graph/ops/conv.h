// Float convolution, and the geometry that it shares with the integer one.
#pragma once

#include "graph/attributes.h"
#include "graph/op.h"
#include "kernels/float_epilogue.h"
#include "kernels/window.h"

namespace octavo {

struct ConvAttributes {
  WindowAttributes window;
  int64_t groups = 1;
  // If stated, the weights must agree with it.
  Shape kernel_shape;
  // The weights come in RowOrder. Only the integer convolution takes them so.
  bool weights_are_rows = false;
};

// Takes weights [output, input, kernel...] to [kernel..., input, output].
Permutation RowOrder(size_t rank);
// As [output, input, kernel...], whichever order they come in.
Shape ConvWeightShape(const ConvAttributes& attributes, const Shape& weights);

// Reads auto_pad, pads, strides and dilations.
absl::StatusOr<WindowAttributes> ReadWindowAttributes(Attributes& attributes);
// Reads those, group and kernel_shape.
absl::StatusOr<ConvAttributes> ReadConvAttributes(Attributes& attributes);

// Checks `input` [batch, channel, spatial...] against `weights` [output, channel / groups,
// kernel...].
absl::StatusOr<Window> ResolveConv(const ConvAttributes& attributes, const Shape& input,
                                   const Shape& weights);
// [batch, output, spatial...]
Shape ConvOutputShape(const Window& window, const Shape& input, const Shape& weights);

// ONNX's Conv: input, weights, optional bias. Only the last fusing pass adds a residual, as
// input 3, or an epilogue.
class ConvOp final : public Op {
 public:
  explicit ConvOp(ConvAttributes attributes, FloatEpilogue epilogue = {})
      : attributes_(std::move(attributes)), epilogue_(epilogue) {}

  const ConvAttributes& attributes() const { return attributes_; }

  std::string_view name() const override { return "Conv"; }
  OpTraits traits() const override {
    return {.data_inputs = Inputs(0, 3), .layout = Layout::kChannelsLast};
  }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  ConvAttributes attributes_;
  FloatEpilogue epilogue_;
};

}  // namespace octavo
