#include "server/operators/uniform_quantization.h"

#include <cmath>

#include "graph/ops/tensorflow/range_rules.h"

namespace octavo {

absl::StatusOr<Uniform> Uniform::Read(const v1::UniformQuantization& message,
                                      std::string_view field, int rank,
                                      std::optional<DataType> result_type) {
  Uniform uniform{std::string(field), message.scales(), message.zero_points(),
                  message.has_axis() ? message.axis() : -1};
  if (uniform.axis < -1 || uniform.axis >= rank) {
    return Invalid(field, ".axis is ", uniform.axis, ", but must be -1 or an axis below the rank, ",
                   rank);
  }
  if (uniform.per_axis()) {
    uniform.axes_after = rank - 1 - uniform.axis;
  } else if (uniform.size() != 1) {
    return Invalid(field, ".scales has ", uniform.size(),
                   " entries, but per-tensor it must have 1");
  }
  if (uniform.zero_points.size() != uniform.size()) {
    return Invalid(field, ".zero_points has ", uniform.zero_points.size(),
                   " entries, but must have one for each of the ", uniform.size(), " scales");
  }
  for (const float scale : uniform.scales) {
    if (!(scale > 0) || std::isinf(scale)) {
      return Invalid(field, ".scales has ", scale, ", but must be positive and finite");
    }
  }
  if (!result_type) return uniform;

  const auto [low, high] = IntegerLimits(*result_type);
  uniform.min = message.has_min_value() ? message.min_value() : low;
  uniform.max = message.has_max_value() ? message.max_value() : high;
  if (uniform.min < low || uniform.min > uniform.max || uniform.max > high) {
    return Invalid(field, " has min_value ", uniform.min, " and max_value ", uniform.max,
                   ", but they must be in order and fit ", *result_type);
  }
  return uniform;
}

absl::Status Uniform::RequireFit(OperationBuilder& builder, Symbol& tensor,
                                 const Symbols& other) const {
  if (!per_axis()) return absl::OkStatus();
  const auto rule = [field = field, axis = axis,
                     scales = std::ssize(scales)](std::span<const Shape> shapes) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const Shape shape, Broadcast(shapes.front(), shapes.back()));
    if (shape[axis] == scales) return absl::OkStatus();
    return Invalid(field, ".scales has ", scales,
                   " entries, but must have one for each index of axis ", axis, " of ",
                   FormatShape(shape));
  };
  return builder.Require(tensor, other, rule);
}

absl::StatusOr<std::vector<cpu::RescaleRule>> ScaleRules(const Uniform& from, const Uniform& to,
                                                         double factor) {
  if (from.per_axis() && to.per_axis() && from.axes_after != to.axes_after) {
    return Invalid(from.field, ".axis is ", from.axis, " and ", to.field, ".axis is ", to.axis,
                   ", but they must be the same axis");
  }
  if (from.size() != 1 && to.per_axis() && from.size() != to.size()) {
    return Invalid(from.field, " has ", from.size(), " scales and ", to.field, " has ", to.size(),
                   ", but they must have equally many");
  }
  std::vector<cpu::RescaleRule> rules(from.size() != 1 ? from.size() : to.size());
  for (size_t c = 0; c < rules.size(); ++c) {
    rules[c] = cpu::RescaleRule::Scale(factor * from.scale(c) / to.scale(c), from.zero_point(c));
  }
  return rules;
}

void FinishRules(const Uniform& result, std::vector<cpu::RescaleRule>& rules) {
  for (size_t c = 0; c < rules.size(); ++c) {
    rules[c] = rules[c].Then(result.zero_point(c), result.min, result.max);
  }
}

}  // namespace octavo
