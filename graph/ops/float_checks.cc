#include "graph/ops/float_checks.h"

namespace octavo {

absl::Status CheckFloat32(const Operands& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].present && inputs[i].type != DataType::kFloat32) {
      return Unsupported("input ", i, " has type ", inputs[i].type,
                         ", but only float32 is supported");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLeastRank(const TensorInfo& input, size_t rank) {
  if (input.rank() >= rank) return absl::OkStatus();
  return Invalid("input ", FormatShape(input.shape), " must have rank ", rank, " or more");
}

absl::Status CheckVector(std::string_view name, const Operand& operand, int64_t size) {
  if (!operand.present || operand.shape == Shape{size}) return absl::OkStatus();
  return Invalid(name, " has shape ", FormatShape(operand.shape), " but must be [", size, "]");
}

absl::Status CheckBroadcastsTo(std::string_view name, const Operand& operand, const Shape& shape) {
  if (!operand.present) return absl::OkStatus();
  const absl::StatusOr<Shape> joint = Broadcast(operand.shape, shape);
  if (joint.ok() && *joint == shape) return absl::OkStatus();
  return Invalid(name, " ", FormatShape(operand.shape), " must broadcast to ", FormatShape(shape));
}

absl::Status CheckStashType(Attributes& attributes) {
  constexpr int64_t kOnnxFloat = 1;
  const int64_t type = attributes.Int("stash_type", kOnnxFloat);
  if (type == kOnnxFloat) return absl::OkStatus();
  return Unsupported("attribute 'stash_type' is ", type, ", but only 1 (float32) is supported");
}

}  // namespace octavo
