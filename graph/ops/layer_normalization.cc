// ONNX's LayerNormalization and RMSNormalization.
#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "graph/ops/registry.h"
#include "kernels/broadcast_index.h"
#include "kernels/cpu/normalize.h"

namespace octavo {
namespace {

// Whether a parameter that broadcasts to `shape` has exactly one element per column of a row.
bool IsPerColumn(const Operand& parameter, const Shape& shape, int axis) {
  const auto row = std::span(shape).subspan(axis);
  const auto own = std::span(parameter.shape).last(std::min(parameter.rank(), row.size()));
  return !parameter.present ||
         (parameter.count() == ElementCount(row) && parameter.count() == ElementCount(own));
}

class LayerNormalizationOp final : public Op {
 public:
  LayerNormalizationOp(int64_t axis, float epsilon, bool centers, bool gives_moments)
      : axis_(axis), epsilon_(epsilon), centers_(centers), gives_moments_(gives_moments) {}

  std::string_view name() const override {
    return centers_ ? "LayerNormalization" : "RMSNormalization";
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    const Operand& input = inputs[0];
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, input.rank()));
    ABSL_RETURN_IF_ERROR(CheckBroadcastsTo("the scale", inputs[1], input.shape));
    ABSL_RETURN_IF_ERROR(CheckBroadcastsTo("the bias", inputs[2], input.shape));
    if (ElementCount(std::span(input.shape).subspan(axis)) == 0) {
      return Invalid("input ", FormatShape(input.shape), " has nothing to normalize from axis ",
                     axis);
    }
    if (!gives_moments_) return TensorInfos{input};
    TensorInfo moment = input;
    std::fill(moment.shape.begin() + axis, moment.shape.end(), 1);
    return TensorInfos{input, moment, moment};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& shape = args.inputs[0].shape;
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, shape.size()));
    const AxisSplit split(shape, axis);
    const cpu::RowNormalization rows{split.outer, split.size * split.inner, epsilon_, centers_};
    const bool per_column =
        IsPerColumn(args.inputs[1], shape, axis) && IsPerColumn(args.inputs[2], shape, axis);
    return InfallibleKernel(
        [rows, per_column, shape, moments = gives_moments_, scale_shape = args.inputs[1].shape,
         bias_shape = args.inputs[2].shape](const RunArgs& run) {
          const auto* scale = run.input<float>(1);
          const auto* bias = run.input<float>(2);
          auto* output = run.output<float>();
          cpu::NormalizeRows(rows,
                             {.input = run.input<float>(0),
                              .scale = per_column ? scale : nullptr,
                              .bias = per_column ? bias : nullptr,
                              .output = output,
                              .means = moments ? run.output<float>(1) : nullptr,
                              .inverse_deviations = moments ? run.output<float>(2) : nullptr});
          for (int64_t i = 0; !per_column && i < rows.rows * rows.size; ++i) {
            if (scale != nullptr) output[i] *= scale[BroadcastIndex(scale_shape, shape, i)];
            if (bias != nullptr) output[i] += bias[BroadcastIndex(bias_shape, shape, i)];
          }
        },
        per_column ? "vector loop" : "loop");
  }

 private:
  int64_t axis_;
  float epsilon_;
  bool centers_;
  bool gives_moments_;
};

absl::Status EmitRowNormalization(Lowering& lowering, bool centers) {
  ABSL_RETURN_IF_ERROR(CheckStashType(lowering.attributes));
  return lowering.Emit(std::make_shared<LayerNormalizationOp>(
      lowering.attributes.Int("axis", -1), lowering.attributes.Float("epsilon", 1e-5F), centers,
      centers && lowering.call.outputs > 1));
}

}  // namespace

absl::Status LowerLayerNormalization(Lowering& lowering) {
  return EmitRowNormalization(lowering, /*centers=*/true);
}

absl::Status LowerRMSNormalization(Lowering& lowering) {
  return EmitRowNormalization(lowering, /*centers=*/false);
}

}  // namespace octavo
