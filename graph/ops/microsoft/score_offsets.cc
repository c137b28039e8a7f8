#include "graph/ops/microsoft/score_offsets.h"

#include <algorithm>
#include <memory>

#include "graph/ops/operands.h"

namespace octavo {
namespace {

class ScoreOffsetsOp final : public Op {
 public:
  ScoreOffsetsOp(int64_t heads, float masked) : heads_(heads), masked_(masked) {}

  std::string_view name() const override { return "ScoreOffsets"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const Shape scores, ScoreShape(inputs));
    ABSL_ASSIGN_OR_RETURN(const Form form, FormOfMask(inputs[kMask], scores));
    Shape shape = {form == Form::kNone ? 1 : scores[0], 1, form == Form::kPairs ? scores[2] : 1,
                   scores[3]};
    if (const Operand& bias = inputs[kScoreBias]; bias.present) {
      const Shape& x = bias.shape;
      if (bias.type != DataType::kFloat32 || x.size() != 4 || (x[0] != 1 && x[0] != scores[0]) ||
          (x[1] != 1 && x[1] != scores[1]) || x[2] != scores[2] || x[3] != scores[3]) {
        return Invalid("'attention_bias' is ", FormatInfo(bias), " but must be float32 ",
                       FormatShape(scores), ", or have 1 for either of the first two sizes");
      }
      shape = {form == Form::kNone ? x[0] : scores[0], x[1], x[2], x[3]};
    }
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const Shape scores, ScoreShape(args.inputs));
    ABSL_ASSIGN_OR_RETURN(const Form form, FormOfMask(args.inputs[kMask], scores));
    return InfallibleKernel([form, masked = masked_, shape = args.outputs[0].shape,
                             bias_count = args.inputs[kScoreBias].count()](const RunArgs& run) {
      const int64_t keys = shape[3];
      const int64_t entry_rows = shape[1] * shape[2];
      for (int64_t row = 0; row < shape[0] * entry_rows; ++row) {
        float* offsets = run.output<float>() + row * keys;
        if (bias_count > 0) {
          std::copy_n(run.input<float>(kScoreBias) + row * keys % bias_count, keys, offsets);
        } else {
          std::fill_n(offsets, keys, 0.0F);
        }
        const int64_t entry = row / entry_rows;
        const auto* mask = run.input<int32_t>(kMask);
        if (form == Form::kEnds || form == Form::kEndsAndStarts) {
          const int64_t start = form == Form::kEnds ? 0 : mask[shape[0] + entry];
          const int64_t end = mask[entry];
          for (int64_t i = 0; i < keys; ++i) offsets[i] += i >= start && i < end ? 0 : masked;
        } else if (form != Form::kNone) {
          mask += keys * (form == Form::kPairs ? entry * shape[2] + row % shape[2] : entry);
          for (int64_t i = 0; i < keys; ++i) offsets[i] += mask[i] > 0 ? 0 : masked;
        }
      }
    });
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kPastKey, kMask, kScoreBias };
  enum class Form : uint8_t { kNone, kEnds, kEndsAndStarts, kPerKey, kPairs };

  // [batch, head, query, key]
  absl::StatusOr<Shape> ScoreShape(const Operands& inputs) const {
    const Shape& queries = inputs[kQuery].shape;
    const Shape& keys = inputs[kKey].shape;
    const Operand& past = inputs[kPastKey];
    if (queries.size() != 3 || keys.size() < 3 || (past.present && past.rank() != 4)) {
      return Invalid("the queries ", FormatShape(queries), " must have rank 3, the keys ",
                     FormatShape(keys), " rank 3 or 4, and any past keys rank 4");
    }
    return Shape{queries[0], heads_, queries[1],
                 keys.rbegin()[1] + (past.present ? past.shape[2] : 0)};
  }

  static absl::StatusOr<Form> FormOfMask(const Operand& mask, const Shape& scores) {
    if (!mask.present) return Form::kNone;
    const int64_t batch = scores[0];
    if (mask.type == DataType::kInt32) {
      if (mask.shape == Shape{batch} || mask.shape == Shape{3 * batch + 2}) return Form::kEnds;
      if (mask.shape == Shape{2 * batch}) return Form::kEndsAndStarts;
      if (mask.shape == Shape{batch, scores[3]}) return Form::kPerKey;
      if (mask.shape == Shape{batch, scores[2], scores[3]}) return Form::kPairs;
      if (mask.shape == Shape{batch, 1} || mask.shape == Shape{1, 1}) return Form::kNone;
    }
    return Invalid("a mask of ", FormatInfo(mask), " is not supported for scores ",
                   FormatShape(scores),
                   ": it must be int32 [batch], [2 * batch], [3 * batch + 2], [batch, key] or "
                   "[batch, query, key]");
  }

  int64_t heads_;
  float masked_;
};

}  // namespace

OpPtr MakeScoreOffsets(int64_t heads, float masked) {
  return std::make_shared<ScoreOffsetsOp>(heads, masked);
}

}  // namespace octavo
