#include "graph/ops/softmax.h"

#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "graph/ops/registry.h"
#include "kernels/cpu/softmax.h"

namespace octavo {
namespace {

class SoftmaxOp final : public Op {
 public:
  // Before opset 13 the operator `flattens`: it takes `axis` and all later axes as one.
  SoftmaxOp(int64_t axis, bool log, bool flattens) : axis_(axis), log_(log), flattens_(flattens) {}

  bool IsSoftmaxOfLastAxis(size_t rank) const {
    return !log_ && (axis_ == -1 || axis_ == static_cast<int64_t>(rank) - 1);
  }

  std::string_view name() const override {
    if (flattens_) return log_ ? "FlattenedLogSoftmax" : "FlattenedSoftmax";
    return log_ ? "LogSoftmax" : "Softmax";
  }
  OpTraits traits() const override { return {.layout = flattens_ ? Layout::kPlain : Layout::kAny}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_RETURN_IF_ERROR(NormalizeAxis(axis_, inputs[0].rank()).status());
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, args.inputs[0].rank()));
    const AxisSplit split(args.inputs[0].shape, args.StoredAxis(axis));
    cpu::SoftmaxShape shape{split.outer, split.size, split.inner, log_};
    if (flattens_) shape = {split.outer, split.size * split.inner, 1, log_};
    return InfallibleKernel(
        [shape](const RunArgs& run) {
          cpu::Softmax(shape, run.input<float>(0), run.output<float>());
        },
        "vector loop");
  }

 private:
  int64_t axis_;
  bool log_;
  bool flattens_;
};

class MaskedSoftmaxOp final : public Op {
 public:
  explicit MaskedSoftmaxOp(float scale) : scale_(scale) {}

  std::string_view name() const override { return "MaskedSoftmax"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_RETURN_IF_ERROR(CheckLeastRank(inputs[0], 1));
    const Operand& mask = inputs[1];
    ABSL_RETURN_IF_ERROR(CheckBroadcastsTo("the mask", mask, inputs[0].shape));
    if (mask.present && (mask.rank() == 0 || mask.shape.back() != inputs[0].shape.back())) {
      return Invalid("the mask ", FormatShape(mask.shape), " must span the last axis");
    }
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel(
        [scale = scale_, shape = args.inputs[0].shape,
         mask_shape = args.inputs[1].shape](const RunArgs& run) {
          cpu::MaskedSoftmax(shape, run.input<float>(0), scale, mask_shape, run.input<float>(1),
                             run.output<float>());
        },
        "vector loop");
  }

 private:
  float scale_;
};

absl::Status EmitSoftmax(Lowering& lowering, bool log) {
  const bool old = lowering.opset() < 13;
  const int64_t axis = lowering.attributes.Int("axis", old ? 1 : -1);
  return lowering.Emit(std::make_shared<SoftmaxOp>(axis, log, old && axis != -1));
}

}  // namespace

bool IsSoftmaxOfLastAxis(const Op& op, size_t rank) {
  const auto* softmax = dynamic_cast<const SoftmaxOp*>(&op);
  return softmax != nullptr && softmax->IsSoftmaxOfLastAxis(rank);
}

OpPtr MaskedSoftmax(float scale) { return std::make_shared<MaskedSoftmaxOp>(scale); }

absl::Status LowerSoftmax(Lowering& lowering) { return EmitSoftmax(lowering, /*log=*/false); }
absl::Status LowerLogSoftmax(Lowering& lowering) { return EmitSoftmax(lowering, /*log=*/true); }

}  // namespace octavo
