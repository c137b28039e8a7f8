// The elementwise operators of TensorFlow's uniform family.
#include <algorithm>
#include <memory>
#include <utility>

#include "graph/ops/tensorflow/affine.h"
#include "graph/ops/tensorflow/rescale.h"
#include "server/operators/lower_operators.h"
#include "server/operators/uniform_quantization.h"

namespace octavo {
namespace {

using enum DataType;
using Rules = std::vector<cpu::RescaleRule>;

template <typename MakeRule>
ValueId AddRuleTable(OperationBuilder& builder, int64_t channels, MakeRule make) {
  Tensor table = Tensor::Allocate(RuleTableInfo<decltype(make(0))>(channels));
  for (int64_t c = 0; c < channels; ++c) make(c).Store(table.mutable_data<double>(), channels, c);
  return builder.Constant(std::move(table)).id;
}

// Reads the quantization of `tensor`, or of a result of its shape.
absl::StatusOr<Uniform> ReadFor(OperationBuilder& builder, Symbol& tensor,
                                const v1::UniformQuantization& message, std::string_view field,
                                std::optional<DataType> result_type = std::nullopt) {
  ABSL_ASSIGN_OR_RETURN(Uniform uniform, Uniform::Read(message, field, tensor.rank, result_type));
  ABSL_RETURN_IF_ERROR(uniform.RequireFit(builder, tensor));
  return uniform;
}

int AxesAfter(const Uniform& from, const Uniform& to) {
  return from.per_axis() ? from.axes_after : to.axes_after;
}

}  // namespace

Lowered LowerUniformQuantize(OperationBuilder& builder, const v1::UniformQuantize& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol input, builder.Read(call.input(), "input", {kFloat32}));
  ABSL_ASSIGN_OR_RETURN(const DataType type, ReadOutputType(call.output_type(), {kInt8, kInt32}));
  ABSL_ASSIGN_OR_RETURN(const Uniform to,
                        ReadFor(builder, input, call.quantization(), "quantization", type));
  const ValueId table = AddRuleTable(builder, std::ssize(to.scales), [&](int64_t c) {
    return cpu::QuantizeRule{.scale = 1 / to.scales[c],
                             .bias = 0.5F,
                             .zero_point = static_cast<double>(to.zero_points[c]),
                             .min = to.min,
                             .max = to.max};
  });
  const auto op = std::make_shared<AffineQuantizeOp>(to.axis, cpu::Rounding::kDown, type);
  return Symbols{{builder.Add(op, {input.id, table}), type, input.rank}};
}

Lowered LowerUniformDequantize(OperationBuilder& builder, const v1::UniformDequantize& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol input, builder.Read(call.input(), "input", {kInt8, kInt32}));
  ABSL_RETURN_IF_ERROR(ReadOutputType(call.output_type(), {kFloat32}).status());
  ABSL_ASSIGN_OR_RETURN(const Uniform from,
                        ReadFor(builder, input, call.quantization(), "quantization"));
  const ValueId table = AddRuleTable(builder, std::ssize(from.scales), [&](int64_t c) {
    return cpu::DequantizeRule{from.zero_points[c], from.scales[c]};
  });
  const auto op = std::make_shared<AffineDequantizeOp>(from.axis);
  return Symbols{{builder.Add(op, {input.id, table}), kFloat32, input.rank}};
}

Lowered LowerUniformRequantize(OperationBuilder& builder, const v1::UniformRequantize& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol input, builder.Read(call.input(), "input", {kInt8, kInt32}));
  ABSL_ASSIGN_OR_RETURN(const DataType type, ReadOutputType(call.output_type(), {kInt8, kInt32}));
  ABSL_ASSIGN_OR_RETURN(const Uniform from,
                        ReadFor(builder, input, call.input_quantization(), "input_quantization"));
  ABSL_ASSIGN_OR_RETURN(const Uniform to, ReadFor(builder, input, call.output_quantization(),
                                                  "output_quantization", type));
  ABSL_ASSIGN_OR_RETURN(Rules rules, ScaleRules(from, to));
  FinishRules(to, rules);
  const auto op = std::make_shared<RescaleOp>(std::move(rules), AxesAfter(from, to), type);
  return Symbols{{builder.Add(op, {input.id}), type, input.rank}};
}

Lowered LowerUniformAdd(OperationBuilder& builder, const v1::UniformAdd& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol lhs, builder.Read(call.lhs(), "lhs", {kInt32}));
  ABSL_ASSIGN_OR_RETURN(Symbol rhs, builder.Read(call.rhs(), "rhs", {kInt32}));
  const int rank = std::max(lhs.rank, rhs.rank);
  ABSL_ASSIGN_OR_RETURN(const Uniform left,
                        ReadFor(builder, lhs, call.lhs_quantization(), "lhs_quantization"));
  ABSL_ASSIGN_OR_RETURN(const Uniform right,
                        ReadFor(builder, rhs, call.rhs_quantization(), "rhs_quantization"));
  ABSL_ASSIGN_OR_RETURN(const Uniform to, Uniform::Read(call.output_quantization(),
                                                        "output_quantization", rank, kInt32));
  // A constant side stays one, so that it can become the bias of a product.
  Symbol& anchor = builder.constant(lhs) == nullptr ? lhs : rhs;
  const Symbols other = {&anchor == &lhs ? rhs : lhs};
  ABSL_RETURN_IF_ERROR(builder.Require(anchor, other, [](std::span<const Shape> shapes) {
    return WithContext(Broadcast(shapes[0], shapes[1]).status(), "lhs and rhs");
  }));
  ABSL_RETURN_IF_ERROR(to.RequireFit(builder, anchor, other));

  std::vector<ValueId> sides;
  for (const auto& [side, from] : {std::pair(&lhs, &left), std::pair(&rhs, &right)}) {
    ABSL_ASSIGN_OR_RETURN(Rules rules, ScaleRules(*from, to));
    sides.push_back(builder.Add(
        std::make_shared<RescaleOp>(std::move(rules), AxesAfter(*from, to), kInt32), {side->id}));
  }
  Rules sum;
  for (const int32_t zero_point : to.zero_points) {
    sum.push_back({.offset = zero_point, .min = to.min, .max = to.max});
  }
  const auto op = std::make_shared<RescaleOp>(std::move(sum), to.axes_after, kInt32);
  return Symbols{{builder.Add(op, std::move(sides)), kInt32, rank}};
}

Lowered LowerUniformClip(OperationBuilder& builder, const v1::UniformClip& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol operand, builder.Read(call.operand(), "operand", {kInt32}));
  ABSL_ASSIGN_OR_RETURN(const Uniform uniform,
                        ReadFor(builder, operand, call.quantization(), "quantization"));
  if (call.min_size() != uniform.size() || call.max_size() != uniform.size()) {
    return Invalid("min has ", call.min_size(), " entries and max has ", call.max_size(),
                   ", but both must have one for each of the ", uniform.size(), " scales");
  }
  Rules rules;
  for (int c = 0; c < call.min_size(); ++c) {
    rules.push_back({.min = std::min(call.min(c), call.max(c)), .max = call.max(c)});
  }
  const auto op = std::make_shared<RescaleOp>(std::move(rules), uniform.axes_after, kInt32);
  return Symbols{{builder.Add(op, {operand.id}), kInt32, operand.rank}};
}

}  // namespace octavo
