#include "graph/ops/tensorflow/range_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ops/tensorflow/affine.h"

namespace octavo {
namespace {

using cpu::DequantizeRule;
using cpu::QuantizeRule;

// The limits that a mode maps its range to.
std::pair<int32_t, int32_t> LimitsOf(const RangeAttributes& attributes) {
  const auto [low, high] = IntegerLimits(attributes.type);
  const bool narrow = attributes.narrow_range && attributes.mode == RangeMode::kScaled;
  return {narrow ? low + 1 : low, high};
}

// Also changes `min` and `max` to the range that the integers span.
QuantizeRule MakeQuantizeRule(const RangeAttributes& attributes, float& min, float& max) {
  const auto [low, high] = LimitsOf(attributes);
  if (attributes.mode == RangeMode::kScaled) {
    const auto side = [](int32_t limit, float end) {
      const auto real_limit = static_cast<float>(limit);
      return real_limit * end > 0 ? real_limit / end : std::numeric_limits<float>::max();
    };
    const float gain = std::min(side(low, min), side(high, max));
    min = static_cast<float>(low) / gain;
    max = static_cast<float>(high) / gain;
    return {.least = min, .greatest = max, .scale = gain, .min = low, .max = high};
  }
  const auto gain = static_cast<float>((static_cast<double>(high) - low) / (max - min));
  if (attributes.mode == RangeMode::kMinFirst) {
    const double zero_point = low - static_cast<double>(std::round(min * gain));
    return {.scale = gain, .zero_point = zero_point, .min = low, .max = high};
  }
  return {min, max, /*origin=*/min, gain, static_cast<float>(low), /*zero_point=*/0, low, high};
}

DequantizeRule MakeDequantizeRule(const RangeAttributes& attributes, float min, float max) {
  if (attributes.mode == RangeMode::kStep) return {.scale = RangeStep(attributes.type, min, max)};
  const auto [low, high] = LimitsOf(attributes);
  if (attributes.mode == RangeMode::kScaled) {
    const float step = max / static_cast<float>(high);
    const bool is_signed = low < 0;
    return {.scale = is_signed ? std::max(min / static_cast<float>(low), step) : step};
  }
  const float step = (max - min) / (static_cast<float>(high) - static_cast<float>(low));
  const bool snaps = attributes.mode == RangeMode::kMinFirst && step != 0;
  return {low, step, snaps ? std::round(min / step) * step : min};
}

// Returns the scale. `least` is at most 0, and `greatest` at least 0.
float MakeHybridRule(double least, double greatest, QuantizeRule& rule) {
  constexpr int32_t kLow = -128;
  constexpr int32_t kHigh = 127;
  const auto scale = static_cast<float>((greatest - least) / 255);
  const auto gain = static_cast<float>(255 / (greatest - least));
  rule = {.scale = 0, .bias = 0.5F, .min = kLow, .max = kHigh};
  if (scale == 0 || !std::isfinite(gain)) return 0;

  // Anchor at the end whose arithmetic has the smaller rounding error.
  const double below = least / scale;
  const double above = greatest / scale;
  const double zero = -kLow - below < kHigh + above ? kLow - below : kHigh - above;
  rule.scale = gain;
  rule.zero_point = std::clamp<double>(std::round(zero), kLow, kHigh);
  return scale;
}

}  // namespace

std::pair<int32_t, int32_t> IntegerLimits(DataType type) {
  const int64_t values = int64_t{1} << (8 * ElementSize(type));
  const int64_t low = type == DataType::kUint8 || type == DataType::kUint16 ? 0 : -values / 2;
  return {low, low + values - 1};
}

float RangeStep(DataType type, float min, float max) {
  return std::max(std::abs(min), std::abs(max)) / (type == DataType::kUint8 ? 255.0F : 127.0F);
}

absl::Status CheckRange(std::string_view field, float min, float max) {
  if (std::isfinite(min) && std::isfinite(max) && min <= max) return absl::OkStatus();
  return Invalid(field, " is [", min, ", ", max, "], but must be finite, with min <= max");
}

absl::StatusOr<TensorInfos> QuantizeRulesOp::Infer(const Operands& inputs) const {
  return TensorInfos{RuleTableInfo<QuantizeRule>(inputs[0].count()), inputs[0], inputs[0]};
}

absl::StatusOr<Kernel> QuantizeRulesOp::Compile(const CompileArgs& args) const {
  return Kernel{.run = [attributes = attributes_, minimum_width = minimum_width_,
                        channels = args.inputs[0].count()](const RunArgs& io) -> absl::Status {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float given_min = io.input<float>(0)[channel];
      const float given_max = io.input<float>(1)[channel];
      ABSL_RETURN_IF_ERROR(CheckRange(attributes.field, given_min, given_max));
      const float width = std::max({1.0F, -given_min, given_max}) * minimum_width;
      float& min = io.output<float>(1)[channel] = std::min(0.0F, given_min);
      float& max = io.output<float>(2)[channel] = std::max({0.0F, given_max, min + width});
      MakeQuantizeRule(attributes, min, max).Store(io.output<double>(), channels, channel);
    }
    return absl::OkStatus();
  }};
}

absl::StatusOr<TensorInfos> DequantizeRulesOp::Infer(const Operands& inputs) const {
  return TensorInfos{RuleTableInfo<DequantizeRule>(inputs[0].count())};
}

absl::StatusOr<Kernel> DequantizeRulesOp::Compile(const CompileArgs& args) const {
  return Kernel{.run = [attributes = attributes_,
                        channels = args.inputs[0].count()](const RunArgs& io) -> absl::Status {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float min = io.input<float>(0)[channel];
      const float max = io.input<float>(1)[channel];
      ABSL_RETURN_IF_ERROR(CheckRange(attributes.field, min, max));
      MakeDequantizeRule(attributes, min, max).Store(io.output<double>(), channels, channel);
    }
    return absl::OkStatus();
  }};
}

absl::StatusOr<TensorInfos> HybridRulesOp::Infer(const Operands& inputs) const {
  const int64_t entries = inputs[0].shape[batch_axis_];
  return TensorInfos{RuleTableInfo<QuantizeRule>(entries),
                     {DataType::kInt8, {entries}},
                     {DataType::kFloat32, {entries}}};
}

absl::StatusOr<Kernel> HybridRulesOp::Compile(const CompileArgs& args) const {
  const Shape& shape = args.inputs[0].shape;
  return Kernel{.run = [entries = shape[batch_axis_], inner = Strides(shape)[batch_axis_],
                        count = args.inputs[0].count()](const RunArgs& io) -> absl::Status {
    for (int64_t entry = 0; entry < entries; ++entry) {
      float least = 0;
      float greatest = 0;
      for (int64_t at = entry * inner; at < count; at += entries * inner) {
        if (!cpu::ExtendRange(io.input<float>(0) + at, inner, least, greatest)) {
          return Invalid("lhs has NaN or infinity in batch entry ", entry, ", but must be finite");
        }
      }
      QuantizeRule rule;
      io.output<float>(2)[entry] = MakeHybridRule(least, greatest, rule);
      io.output<int8_t>(1)[entry] = static_cast<int8_t>(rule.zero_point);
      rule.Store(io.output<double>(), entries, entry);
    }
    return absl::OkStatus();
  }};
}

}  // namespace octavo
