// ONNX's BatchNormalization, InstanceNormalization, GroupNormalization and LRN.
#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "graph/ops/registry.h"
#include "kernels/cpu/normalize.h"
#include "kernels/parallel.h"
#include "kernels/stop_pacer.h"

namespace octavo {
namespace {

float ReadEpsilon(Lowering& lowering) { return lowering.attributes.Float("epsilon", 1e-5F); }

// Input, scale, bias, mean and variance.
class BatchNormalizationOp final : public Op {
 public:
  explicit BatchNormalizationOp(float epsilon) : epsilon_(epsilon) {}

  std::string_view name() const override { return "BatchNormalization"; }
  OpTraits traits() const override { return {.layout = Layout::kAny}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_RETURN_IF_ERROR(CheckLeastRank(inputs[0], 1));
    const int64_t channels = inputs[0].rank() > 1 ? inputs[0].shape[1] : 1;
    size_t index = 1;
    for (const std::string_view role : {"the scale", "the bias", "the mean", "the variance"}) {
      ABSL_RETURN_IF_ERROR(CheckVector(role, inputs[index++], channels));
    }
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Operand& input = args.inputs[0];
    const AxisSplit split = input.rank() > 1 ? AxisSplit(input.shape, args.StoredAxis(1))
                                             : AxisSplit(Shape{1, input.count()}, 0);
    Kernel kernel = InfallibleKernel(
        [split, epsilon = epsilon_](const RunArgs& run) {
          auto* factor = static_cast<float*>(run.scratch);
          for (int64_t c = 0; c < split.size; ++c) {
            factor[c] = run.input<float>(1)[c] / std::sqrt(run.input<float>(4)[c] + epsilon);
          }
          cpu::NormalizeChannels(run.input<float>(0), split.outer, split.size, split.inner,
                                 {run.input<float>(3), factor, run.input<float>(2)},
                                 run.output<float>());
        },
        "vector loop");
    kernel.scratch_bytes = split.size * sizeof(float);
    return kernel;
  }

 private:
  float epsilon_;
};

// Input, scale and bias.
class GroupNormalizationOp final : public Op {
 public:
  // With no `groups`, each channel is its own.
  GroupNormalizationOp(std::optional<int64_t> groups, float epsilon, bool parameters_per_group)
      : groups_(groups), epsilon_(epsilon), parameters_per_group_(parameters_per_group) {}

  std::string_view name() const override {
    return groups_ ? "GroupNormalization" : "InstanceNormalization";
  }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_RETURN_IF_ERROR(CheckLeastRank(inputs[0], 2));
    const int64_t channels = inputs[0].shape[1];
    if (groups_ && channels % *groups_ != 0) {
      return Invalid(*groups_, " groups must divide the ", channels, " channels");
    }
    const int64_t parameters = parameters_per_group_ ? *groups_ : channels;
    ABSL_RETURN_IF_ERROR(CheckVector("the scale", inputs[1], parameters));
    ABSL_RETURN_IF_ERROR(CheckVector("the bias", inputs[2], parameters));
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Operand& input = args.inputs[0];
    const int64_t channels = input.shape.back();
    const int64_t image = input.count() / input.shape[0];
    const cpu::GroupNormalization shape{image / channels, channels, groups_.value_or(channels),
                                        epsilon_, channels / args.inputs[1].count()};
    Kernel kernel = InfallibleKernel(
        [shape, image, count = input.count()](const RunArgs& run) {
          for (int64_t first = 0; first < count; first += image) {
            cpu::NormalizeGroups(shape, run.input<float>(0) + first, run.input<float>(1),
                                 run.input<float>(2), run.output<float>() + first, run.scratch);
          }
        },
        "vector loop");
    kernel.scratch_bytes = shape.scratch_bytes();
    return kernel;
  }

 private:
  std::optional<int64_t> groups_;
  float epsilon_;
  bool parameters_per_group_;
};

struct LocalResponse {
  int64_t size;
  float alpha;
  float beta;
  float bias;

  // One position, whose channels are neighbours in memory.
  void Normalize(const float* input, int64_t channels, float* output, StopPacer& pacer) const {
    for (int64_t c = 0; c < channels && pacer.Allows(std::min(size, channels)); ++c) {
      float squares = 0;
      const int64_t last = std::min(c + size / 2, channels - 1);
      for (int64_t i = std::max<int64_t>(c - (size - 1) / 2, 0); i <= last; ++i) {
        squares += input[i] * input[i];
      }
      output[c] = input[c] * std::pow(bias + alpha / static_cast<float>(size) * squares, -beta);
    }
  }
};

class LrnOp final : public Op {
 public:
  explicit LrnOp(LocalResponse response) : response_(response) {}

  std::string_view name() const override { return "LRN"; }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_RETURN_IF_ERROR(CheckLeastRank(inputs[0], 2));
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel([response = response_, count = args.inputs[0].count(),
                             channels = args.inputs[0].shape.back()](const RunArgs& run) {
      ParallelFor(count / channels, /*grain=*/64, [&](int64_t begin, int64_t end) {
        StopPacer pacer(run.stop);
        for (int64_t i = begin * channels; i < end * channels && !pacer.stopped(); i += channels) {
          response.Normalize(run.input<float>(0) + i, channels, run.output<float>() + i, pacer);
        }
      });
    });
  }

 private:
  LocalResponse response_;
};

}  // namespace

absl::Status LowerBatchNormalization(Lowering& lowering) {
  lowering.attributes.Ignore("momentum");
  if (lowering.attributes.Flag("training_mode") || lowering.call.outputs > 1) {
    return Unsupported("training mode is not supported");
  }
  if (lowering.opset() < 9 && !lowering.attributes.Flag("spatial", true)) {
    return Unsupported("a 'spatial' of 0 is not supported");
  }
  return lowering.Emit(std::make_shared<BatchNormalizationOp>(ReadEpsilon(lowering)));
}

absl::Status LowerInstanceNormalization(Lowering& lowering) {
  return lowering.Emit(std::make_shared<GroupNormalizationOp>(std::nullopt, ReadEpsilon(lowering),
                                                              /*parameters_per_group=*/false));
}

absl::Status LowerGroupNormalization(Lowering& lowering) {
  ABSL_RETURN_IF_ERROR(CheckStashType(lowering.attributes));
  const int64_t groups = lowering.attributes.Int("num_groups", 0);
  if (groups < 1) return Invalid("attribute 'num_groups' is ", groups, " but must be positive");
  return lowering.Emit(std::make_shared<GroupNormalizationOp>(
      groups, ReadEpsilon(lowering), /*parameters_per_group=*/lowering.opset() < 21));
}

absl::Status LowerLRN(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  const int64_t size = attributes.Int("size", 0);
  if (size < 1) return Invalid("attribute 'size' is ", size, " but must be positive");
  return lowering.Emit(std::make_shared<LrnOp>(LocalResponse{size, attributes.Float("alpha", 1e-4F),
                                                             attributes.Float("beta", 0.75F),
                                                             attributes.Float("bias", 1)}));
}

}  // namespace octavo
