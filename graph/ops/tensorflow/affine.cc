#include "graph/ops/tensorflow/affine.h"

#include "graph/ops/channel_runs.h"

namespace octavo {
namespace {

absl::StatusOr<TensorInfos> InferConversion(const Operands& inputs, int axis, DataType type) {
  const Shape& shape = inputs[0].shape;
  const int64_t channels = inputs[1].shape[1];
  if (channels != 1 && (axis < 0 || axis >= std::ssize(shape) || shape[axis] != channels)) {
    return Invalid(channels, " scales do not fit axis ", axis, " of ", FormatShape(shape));
  }
  return TensorInfos{{type, shape}};
}

// Calls convert(io, run, rules, buffer) for each run, with room in `buffer` for its integers.
template <typename Convert>
Kernel CompileConversion(const CompileArgs& args, int axis, Convert convert) {
  const int64_t channels = args.inputs[1].shape[1];
  const ChannelRuns runs(args, 1, axis, channels);
  return {.run = [runs, channels, convert](const RunArgs& io) {
    runs.ForEach([&](const ChannelRuns::Run& run) {
      int32_t buffer[ChannelRuns::kMaxLength];
      const double* entries = io.input<double>(1) + run.channel.offset;
      convert(io, run, cpu::RuleTable{entries, channels, run.channel.advances}, buffer);
    });
    return absl::OkStatus();
  }};
}

}  // namespace

absl::StatusOr<TensorInfos> AffineQuantizeOp::Infer(const Operands& inputs) const {
  return InferConversion(inputs, axis_, output_type_);
}

absl::StatusOr<Kernel> AffineQuantizeOp::Compile(const CompileArgs& args) const {
  return CompileConversion(
      args, axis_,
      [rounding = rounding_, type = output_type_](const RunArgs& io, const ChannelRuns::Run& run,
                                                  const cpu::RuleTable& rules, int32_t* buffer) {
        cpu::AffineQuantize(io.input<float>(0) + run.offset, run.length, rules, rounding, buffer);
        cpu::NarrowIntegers(buffer, run.length, type, io.output() + run.offset * ElementSize(type));
      });
}

absl::StatusOr<TensorInfos> AffineDequantizeOp::Infer(const Operands& inputs) const {
  return InferConversion(inputs, axis_, DataType::kFloat32);
}

absl::StatusOr<Kernel> AffineDequantizeOp::Compile(const CompileArgs& args) const {
  return CompileConversion(
      args, axis_,
      [type = args.inputs[0].type](const RunArgs& io, const ChannelRuns::Run& run,
                                   const cpu::RuleTable& rules, int32_t* buffer) {
        cpu::WidenIntegers(io.input(0) + run.offset * ElementSize(type), type, run.length, buffer);
        cpu::AffineDequantize(buffer, run.length, rules, io.output<float>() + run.offset);
      });
}

}  // namespace octavo
