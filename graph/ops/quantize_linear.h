// ONNX's QuantizeLinear and DequantizeLinear: data, scale, optional zero point.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/op.h"

namespace octavo {

struct QuantizeAttributes {
  // Along which the parameters vary, if they have several elements. None allows only one.
  std::optional<int64_t> axis;
  // With 0 the parameters are a list along the axis. Otherwise they have the data's rank, and each
  // serves this many neighbours along the axis.
  int64_t block_size = 0;
  // Otherwise it follows from the parameters.
  std::optional<DataType> output_type;
  // What QuantizeLinear divides in, if not the wider of its data's and its scale's type.
  std::optional<DataType> precision;
};

class LinearQuantizationOp : public Op {
 public:
  enum Input : uint8_t { kData, kScale, kZeroPoint };

  explicit LinearQuantizationOp(QuantizeAttributes attributes = {}) : attributes_(attributes) {}

  const QuantizeAttributes& attributes() const { return attributes_; }
  OpTraits traits() const override {
    return {.layout = attributes_.block_size == 0 ? Layout::kAny : Layout::kPlain};
  }

 private:
  QuantizeAttributes attributes_;
};

class QuantizeOp final : public LinearQuantizationOp {
 public:
  using LinearQuantizationOp::LinearQuantizationOp;

  std::string_view name() const override { return "QuantizeLinear"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;
};

class DequantizeOp final : public LinearQuantizationOp {
 public:
  using LinearQuantizationOp::LinearQuantizationOp;

  std::string_view name() const override { return "DequantizeLinear"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;
};

}  // namespace octavo
