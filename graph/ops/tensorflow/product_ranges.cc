#include "graph/ops/tensorflow/product_ranges.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/tensorflow/range_rules.h"

namespace octavo {
namespace {

using Self = ProductRangesOp;

// Whole steps of a bias join the integer sum, where they cancel against it without rounding. Larger
// ones than this stay float32, so that the result saturates and the sum does not overflow.
constexpr double kMaxWholeSteps = 1 << 30;

void StoreFloatBias(const Self::Attributes& attributes, const RunArgs& io, int64_t channel,
                    double step, double correction) {
  const double bias = io.input<float>(Self::kGivenBias)[channel];
  // An int32 result is y / step. Steps of 0 leave a bias of 0 alone, and saturate any other.
  const double bias_steps = attributes.int32_result && bias != 0 ? bias / step : 0;
  const double steps = correction + bias_steps;
  const double whole = std::abs(steps) <= kMaxWholeSteps ? std::round(steps) : 0;
  io.output<int32_t>(Self::kIntegerBias)[channel] = static_cast<int32_t>(whole);
  io.output<float>(Self::kBias)[channel] =
      static_cast<float>(attributes.int32_result ? steps - whole : (steps - whole) * step + bias);
}

absl::Status Compute(const Self::Attributes& attributes, bool integer_bias, int64_t ranges,
                     int64_t channels, const RunArgs& io) {
  const float min = *io.input<float>(Self::kInputMin);
  const float max = *io.input<float>(Self::kInputMax);
  ABSL_RETURN_IF_ERROR(CheckRange(attributes.input_field, min, max));
  if (attributes.min_first && min == max && min != 0) {
    return Invalid(attributes.input_field, " is [", min, ", ", max,
                   "], but MIN_FIRST needs min < max");
  }
  const float input_step =
      attributes.min_first ? (max - min) / 255 : RangeStep(attributes.input_type, min, max);
  const float* weight_min = io.input<float>(Self::kWeightMin);
  const float* weight_max = io.input<float>(Self::kWeightMax);

  const float input_levels = attributes.input_type == DataType::kUint8 ? 255 : 254;
  for (int64_t i = 0; i < ranges; ++i) {
    ABSL_RETURN_IF_ERROR(CheckRange(attributes.weight_field, weight_min[i], weight_max[i]));
    const float unit = (max - min) / input_levels * ((weight_max[i] - weight_min[i]) / 254);
    io.output<float>(Self::kResultMin)[i] = -0x1p31F * unit;
    io.output<float>(Self::kResultMax)[i] = 0x1p31F * unit;
  }

  const auto* sums = io.input<int32_t>(Self::kWeightSums);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t i = ranges == 1 ? 0 : channel;
    const double step =
        double{input_step} * RangeStep(DataType::kInt8, weight_min[i], weight_max[i]);
    io.output<float>(Self::kStep)[channel] = static_cast<float>(step);
    if (integer_bias) {
      io.output<int32_t>(Self::kIntegerBias)[channel] =
          io.input<int32_t>(Self::kGivenBias)[channel];
      io.output<float>(Self::kBias)[channel] = 0;
    } else {
      const bool corrects = sums != nullptr && min != 0;
      const double correction = corrects ? 255.0 * min / (double{max} - min) * sums[channel] : 0;
      StoreFloatBias(attributes, io, channel, step, correction);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorInfos> ProductRangesOp::Infer(const Operands& inputs) const {
  const int64_t channels = inputs[kGivenBias].count();
  const Operand& range = inputs[kWeightMin];
  if (range.count() != 1 && range.count() != channels) {
    return Invalid(attributes_.weight_field, " has ", range.count(),
                   " entries, but must have 1, or one for each of the ", channels, " biases");
  }
  if (inputs[kWeightSums].present && inputs[kWeightSums].count() != channels) {
    return Invalid("bias has ", channels, " entries, but must have one for each of the ",
                   inputs[kWeightSums].count(), " output channels");
  }
  const TensorInfo per_channel{DataType::kFloat32, {channels}};
  return TensorInfos{{DataType::kInt32, {channels}}, per_channel, per_channel, range, range};
}

absl::StatusOr<Kernel> ProductRangesOp::Compile(const CompileArgs& args) const {
  const Operand& bias = args.inputs[kGivenBias];
  return Kernel{.run = [attributes = attributes_, integer_bias = bias.type == DataType::kInt32,
                        ranges = args.inputs[kWeightMin].count(),
                        channels = bias.count()](const RunArgs& io) {
    return Compute(attributes, integer_bias, ranges, channels, io);
  }};
}

}  // namespace octavo
