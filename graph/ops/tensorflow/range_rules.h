// Operators that turn min/max ranges into tables of rules for graph/ops/tensorflow/affine.h. They
// fold away when the ranges are constant, and otherwise run with each request.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "graph/op.h"

namespace octavo {

enum class RangeMode : uint8_t {
  kMinCombined,
  kMinFirst,
  kScaled,
  // Multiples of RangeStep. Only for dequantizing.
  kStep,
};

struct RangeAttributes {
  // Of the integers.
  DataType type = DataType::kUint8;
  RangeMode mode = RangeMode::kMinCombined;
  bool narrow_range = false;
  // What errors call the range.
  std::string field = "range";
};

// The least and greatest value of an integer type of up to 32 bits.
std::pair<int32_t, int32_t> IntegerLimits(DataType type);

// The real distance between neighbouring 8-bit values, as the fused products read a range.
float RangeStep(DataType type, float min, float max);

// Refuses ends that are not finite or not in order.
absl::Status CheckRange(std::string_view field, float min, float max);

// For QuantizeV2. Takes min and max, of one shape. Gives the table, and the ends of the range that
// the integers span.
class QuantizeRulesOp final : public Op {
 public:
  QuantizeRulesOp(RangeAttributes attributes, float minimum_width)
      : attributes_(std::move(attributes)), minimum_width_(minimum_width) {}

  std::string_view name() const override { return "QuantizeRules"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  RangeAttributes attributes_;
  float minimum_width_;
};

// For Dequantize. Takes min and max, of one shape, and gives the table.
class DequantizeRulesOp final : public Op {
 public:
  explicit DequantizeRulesOp(RangeAttributes attributes) : attributes_(std::move(attributes)) {}

  std::string_view name() const override { return "DequantizeRules"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  RangeAttributes attributes_;
};

// For the hybrid products, which quantize each batch entry to int8 over its own range. Takes the
// float32 tensor. Gives the table, the int8 zero points and the scales.
class HybridRulesOp final : public Op {
 public:
  explicit HybridRulesOp(int batch_axis) : batch_axis_(batch_axis) {}

  std::string_view name() const override { return "HybridRules"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  int batch_axis_;
};

}  // namespace octavo
