// ONNX's RotaryEmbedding.

#include <memory>

#include "graph/ops/feature_pairs.h"
#include "graph/ops/heads.h"
#include "graph/ops/operands.h"

namespace octavo {
namespace {

// Rotates pairs of features of [batch, head, position, feature] by the cosines and sines in inputs
// 1 and 2, which are [batch or 1, position, pair].
class RotateOp final : public Op {
 public:
  // The first `rotated` features turn, or all of them if that is zero.
  RotateOp(int64_t rotated, bool interleaved) : rotated_(rotated), interleaved_(interleaved) {}

  std::string_view name() const override { return "Rotate"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    for (const Operand& input : inputs) {
      if (input.type != DataType::kFloat32)
        return Unsupported("type ", input.type, " is not supported");
    }
    const Shape& x = inputs[0].shape;
    const int64_t rotated = rotated_ == 0 ? x[3] : rotated_;
    if (rotated < 0 || rotated > x[3] || rotated % 2 != 0) {
      return Invalid("cannot rotate ", rotated, " of ", x[3], " features in pairs");
    }
    const Shape& cosines = inputs[1].shape;
    const Shape angles = {!cosines.empty() && cosines[0] == 1 ? 1 : x[0], x[2], rotated / 2};
    if (cosines != angles || inputs[2].shape != angles) {
      return Invalid("the cosines and sines have shapes ", FormatShape(cosines), " and ",
                     FormatShape(inputs[2].shape), " but must be ", FormatShape(angles));
    }
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& angles = args.inputs[1].shape;
    const FeaturePairs head{args.inputs[0].shape[3], angles[2], interleaved_};
    return InfallibleKernel([=, x = args.inputs[0].shape, batches = angles[0]](const RunArgs& run) {
      for (int64_t row = 0; row < x[0] * x[1] * x[2]; ++row) {
        const int64_t first = (row / (x[1] * x[2]) % batches * x[2] + row % x[2]) * head.pairs;
        head.Turn(run.input<float>(0) + row * x[3], run.input<float>(1) + first,
                  run.input<float>(2) + first, run.output<float>() + row * x[3]);
      }
    });
  }

 private:
  int64_t rotated_;
  bool interleaved_;
};

}  // namespace

absl::Status LowerRotaryEmbedding(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  std::vector<ValueId> inputs = {
      UnpackHeads(lowering, lowering.input(0), attributes.Int("num_heads", 0)), lowering.input(1),
      lowering.input(2)};
  if (const ValueId positions = lowering.input(3); positions != kOmitted) {
    ABSL_ASSIGN_OR_RETURN(inputs[1], lowering.Add("Gather", {inputs[1], positions}));
    ABSL_ASSIGN_OR_RETURN(inputs[2], lowering.Add("Gather", {inputs[2], positions}));
  }
  const auto op = std::make_shared<RotateOp>(attributes.Int("rotary_embedding_dim", 0),
                                             attributes.Flag("interleaved"));
  ABSL_ASSIGN_OR_RETURN(
      const ValueId result,
      PackHeadsLike(lowering, lowering.Add(op, std::move(inputs)), lowering.input(0)));
  return lowering.Return(result);
}

}  // namespace octavo
