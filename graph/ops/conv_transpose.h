// ONNX's ConvTranspose: input, weights [channel, output / groups, kernel...], optional bias.
#pragma once

#include <utility>

#include "graph/op.h"
#include "graph/ops/conv.h"
#include "kernels/cpu/float_product.h"

namespace octavo {

class ConvTransposeOp final : public Op {
 public:
  ConvTransposeOp(ConvAttributes attributes, Shape output_padding, Shape output_shape)
      : attributes_(std::move(attributes)),
        output_padding_(std::move(output_padding)),
        output_shape_(std::move(output_shape)) {}

  const ConvAttributes& attributes() const { return attributes_; }
  const Shape& output_padding() const { return output_padding_; }
  const Shape& output_shape() const { return output_shape_; }

  std::string_view name() const override { return "ConvTranspose"; }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  absl::StatusOr<cpu::FloatProductShape> Resolve(const Shape& input, const Shape& weights) const;
  absl::Status ResolveAxis(size_t index, size_t rank, WindowAxis& axis) const;

  ConvAttributes attributes_;
  Shape output_padding_;
  Shape output_shape_;
};

}  // namespace octavo
