#include "graph/ops/microsoft/rotation.h"

#include <memory>

#include "graph/ops/feature_pairs.h"
#include "graph/ops/operands.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

enum RotationInput : uint8_t { kTurned, kTurnPositions, kCosines, kSines };

struct Rotation {
  // The rows are [outer, position, inner], and the heads are one of the two.
  int64_t outer = 0;
  int64_t positions = 0;
  int64_t inner = 0;
  int64_t outer_heads = 1;
  int64_t features = 0;
  int64_t pairs = 0;
  int64_t table_rows = 0;
  bool counts_on = false;
  bool interleaved = false;

  absl::Status operator()(const RunArgs& run) const {
    const auto* from = run.input<float>(kTurned);
    const auto* stated = run.input<int64_t>(kTurnPositions);
    auto* to = run.output<float>();
    const FeaturePairs layout{features, pairs, interleaved};
    for (int64_t line = 0; line < outer * positions; ++line) {
      const int64_t step = line % positions;
      int64_t position = stated[counts_on ? 0 : line / positions / outer_heads * positions + step];
      if (counts_on && position >= 0 && position < table_rows) position += step;
      if (position < 0 || position >= table_rows) {
        return Invalid("position ", position, " is outside the table of ", table_rows,
                       " positions");
      }
      for (int64_t head = 0; head < inner; ++head, from += features, to += features) {
        layout.Turn(from, run.input<float>(kCosines) + position * pairs,
                    run.input<float>(kSines) + position * pairs, to);
      }
    }
    return absl::OkStatus();
  }
};

class RotationOp final : public Op {
 public:
  RotationOp(int64_t heads, bool interleaved) : heads_(heads), interleaved_(interleaved) {}

  std::string_view name() const override { return "RotateByPosition"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(Resolve(inputs).status());
    return TensorInfos{inputs[kTurned]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const Rotation rotation, Resolve(args.inputs));
    return Kernel{rotation};
  }

 private:
  absl::StatusOr<Rotation> Resolve(const Operands& inputs) const {
    const Operand& cosines = inputs[kCosines];
    if (cosines.type != DataType::kFloat32 || cosines.rank() != 2 || cosines.shape[1] == 0 ||
        TensorInfo(cosines) != TensorInfo(inputs[kSines])) {
      return Invalid("the cosines and sines are ", FormatInfo(cosines), " and ",
                     FormatInfo(inputs[kSines]), " but must both be float32[position,pair]");
    }
    const Shape& x = inputs[kTurned].shape;
    const int64_t turning = 2 * cosines.shape[1];
    Rotation result;
    if (x.size() == 4) result = {x[0] * x[1], x[2], 1, x[1], x[3]};
    if (x.size() == 3) {
      const int64_t heads = heads_ > 0 ? heads_ : x[2] / turning;
      if (heads > 0 && x[2] % heads == 0) result = {x[0], x[1], heads, 1, x[2] / heads};
    }
    if (inputs[kTurned].type != DataType::kFloat32 || result.features < turning ||
        (x.size() == 3 && heads_ <= 0 && result.features != turning)) {
      return Invalid("the input ", FormatInfo(inputs[kTurned]),
                     " must be float32, of rank 3 or 4, and have heads of at least ", turning,
                     " features");
    }
    const Operand& positions = inputs[kTurnPositions];
    result.counts_on = positions.rank() < 2 && positions.count() == 1;
    if (const Shape each = {x[0], result.positions};
        positions.type != DataType::kInt64 || (!result.counts_on && positions.shape != each)) {
      return Invalid("the positions are ", FormatInfo(positions), " but must be int64",
                     FormatShape(each), " or int64[1]");
    }
    result.pairs = cosines.shape[1];
    result.table_rows = cosines.shape[0];
    result.interleaved = interleaved_;
    return result;
  }

  int64_t heads_;
  bool interleaved_;
};

}  // namespace

OpPtr MakeRotation(int64_t heads, bool interleaved) {
  return std::make_shared<RotationOp>(heads, interleaved);
}

absl::Status LowerMicrosoftRotaryEmbedding(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  if (attributes.Flag("is_packed_batching")) {
    return Unsupported("attribute 'is_packed_batching' is not supported");
  }
  // onnxruntime reads it and never applies it.
  attributes.Ignore("scale");
  std::vector<ValueId> inputs = lowering.call.inputs;
  if (const int64_t turning = attributes.Int("rotary_embedding_dim", 0); turning != 0) {
    const auto check = [turning](const Operands& operands) -> absl::StatusOr<Shape> {
      const Shape& shape = operands[0].shape;
      if (shape.size() == 2 && 2 * shape[1] == turning) return shape;
      return Invalid("the cosines ", FormatShape(shape),
                     " must have a column for each pair of the ", turning, " features that turn");
    };
    inputs[kCosines] = lowering.Add(MakeViewOp("CheckShape", check), {inputs[kCosines]});
  }
  return lowering.Emit(MakeRotation(attributes.Int("num_heads", 0), attributes.Flag("interleaved")),
                       std::move(inputs));
}

}  // namespace octavo
