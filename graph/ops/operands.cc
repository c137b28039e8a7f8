#include "graph/ops/operands.h"

#include <algorithm>

namespace octavo {
namespace {

// Far above any list of axes or of Split's parts.
constexpr int64_t kMaxListLength = 65536;

}  // namespace

absl::Status CheckSameType(const TensorInfo& a, const TensorInfo& b) {
  if (a.type == b.type) return absl::OkStatus();
  return Invalid("inputs have types ", a.type, " and ", b.type, " but must have the same");
}

absl::Status CheckIndexType(const TensorInfo& operand, std::string_view role) {
  if (operand.type == DataType::kInt32 || operand.type == DataType::kInt64) return absl::OkStatus();
  return Invalid("'", role, "' has type ", operand.type, " but must be int32 or int64");
}

absl::StatusOr<std::vector<int64_t>> ReadInts(const Operand& operand, std::string_view role) {
  if (!operand.present) return std::vector<int64_t>();
  ABSL_RETURN_IF_ERROR(CheckIndexType(operand, role));
  if (operand.rank() > 1 || operand.count() > kMaxListLength) {
    return Invalid("'", role, "' has shape ", FormatShape(operand.shape),
                   " but must be a list of at most ", kMaxListLength, " values");
  }
  return operand.constant->ToInts();
}

absl::StatusOr<int64_t> ReadInt(const Operand& operand, std::string_view role) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> values, ReadInts(operand, role));
  if (values.size() == 1) return values.front();
  return Invalid("'", role, "' has ", values.size(), " values but must have one");
}

absl::StatusOr<std::vector<int>> NormalizeAxes(std::span<const int64_t> axes, size_t rank) {
  std::vector<int> result;
  for (const int64_t stated : axes) {
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(stated, rank));
    if (std::ranges::count(result, axis) > 0) return Invalid("axis ", axis, " is named twice");
    result.push_back(axis);
  }
  return result;
}

ValueId IntsInput(Lowering& lowering, size_t index, std::string_view attribute, int since) {
  if (lowering.opset() >= since || lowering.input(index) != kOmitted) return lowering.input(index);
  const auto values = lowering.attributes.Find<std::vector<int64_t>>(attribute);
  return values ? lowering.graph.AddConstant(Tensor::Vector(*values)) : kOmitted;
}

}  // namespace octavo
