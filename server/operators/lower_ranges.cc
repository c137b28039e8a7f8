// TensorFlow's QuantizeV2 and Dequantize.
#include <cmath>
#include <memory>

#include "graph/ops/tensorflow/affine.h"
#include "graph/ops/tensorflow/range_rules.h"
#include "server/operators/lower_operators.h"

namespace octavo {
namespace {

using enum DataType;

constexpr OperationBuilder::Types kIntegers = {kInt8, kUint8, kInt16, kUint16, kInt32};

struct Conversion {
  RangeAttributes attributes;
  RangeSymbols range;
  int axis = -1;
};

absl::StatusOr<RangeMode> ReadMode(v1::RangeMode mode) {
  if (mode == v1::RANGE_MODE_SCALED) return RangeMode::kScaled;
  if (mode == v1::RANGE_MODE_MIN_FIRST) return RangeMode::kMinFirst;
  if (v1::RangeMode_IsValid(mode)) return RangeMode::kMinCombined;
  return Invalid("mode is ", EnumText(mode), ", but must be MIN_COMBINED, MIN_FIRST or SCALED");
}

template <typename Call>
absl::StatusOr<Conversion> ReadConversion(OperationBuilder& builder, const Call& call,
                                          Symbol& input, DataType integer_type) {
  ABSL_ASSIGN_OR_RETURN(const RangeMode mode, ReadMode(call.mode()));
  const int axis = call.has_axis() ? call.axis() : -1;
  if (axis < -1 || axis >= input.rank) {
    return Invalid("axis is ", axis, ", but must be -1 or an axis below the rank, ", input.rank);
  }
  ABSL_ASSIGN_OR_RETURN(const RangeSymbols range, builder.ReadRange(call.range(), "range", 1));
  ABSL_RETURN_IF_ERROR(builder.Require(input, {range.min}, [axis](std::span<const Shape> shapes) {
    if (axis < 0 ? ElementCount(shapes[1]) == 1 : shapes[1] == Shape{shapes[0][axis]}) {
      return absl::OkStatus();
    }
    return Invalid("range has shape ", FormatShape(shapes[1]), ", but must have ",
                   axis < 0 ? "one entry" : "an entry for each index", " with axis ", axis, " of ",
                   FormatShape(shapes[0]));
  }));
  return Conversion{{integer_type, mode, call.narrow_range()}, range, axis};
}

}  // namespace

Lowered LowerRangeQuantize(OperationBuilder& builder, const v1::RangeQuantize& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol input, builder.Read(call.input(), "input", {kFloat32}));
  ABSL_ASSIGN_OR_RETURN(const DataType type, ReadOutputType(call.output_type(), kIntegers));
  ABSL_ASSIGN_OR_RETURN(const Conversion conversion, ReadConversion(builder, call, input, type));
  const bool to_even = call.round_mode() == v1::ROUND_MODE_HALF_TO_EVEN;
  if (!v1::RoundMode_IsValid(call.round_mode()) ||
      (to_even && conversion.attributes.mode != RangeMode::kScaled)) {
    return Invalid("round_mode is ", EnumText(call.round_mode()),
                   ", but must be HALF_AWAY_FROM_ZERO or, with mode SCALED, HALF_TO_EVEN");
  }
  const float width = call.has_ensure_minimum_range() ? call.ensure_minimum_range() : 0.01F;
  if (!std::isfinite(width) || width < 0) {
    return Invalid("ensure_minimum_range is ", width, ", but must be finite and not negative");
  }

  const RangeSymbols& range = conversion.range;
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<ValueId> rules,
      builder.AddOrFold(std::make_shared<QuantizeRulesOp>(conversion.attributes, width),
                        {range.min.id, range.max.id}, 3));
  const auto op = std::make_shared<AffineQuantizeOp>(
      conversion.axis, to_even ? cpu::Rounding::kHalfEven : cpu::Rounding::kHalfAway, type);
  return Symbols{{builder.Add(op, {input.id, rules[0]}), type, input.rank},
                 {rules[1], kFloat32, range.min.rank},
                 {rules[2], kFloat32, range.min.rank}};
}

Lowered LowerRangeDequantize(OperationBuilder& builder, const v1::RangeDequantize& call) {
  ABSL_ASSIGN_OR_RETURN(Symbol input, builder.Read(call.input(), "input", kIntegers));
  ABSL_RETURN_IF_ERROR(ReadOutputType(call.output_type(), {kFloat32}).status());
  ABSL_ASSIGN_OR_RETURN(const Conversion conversion,
                        ReadConversion(builder, call, input, input.type));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<ValueId> rules,
      builder.AddOrFold(std::make_shared<DequantizeRulesOp>(conversion.attributes),
                        {conversion.range.min.id, conversion.range.max.id}, 1));
  const auto op = std::make_shared<AffineDequantizeOp>(conversion.axis);
  return Symbols{{builder.Add(op, {input.id, rules[0]}), kFloat32, input.rank}};
}

}  // namespace octavo
