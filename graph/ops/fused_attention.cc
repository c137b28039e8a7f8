#include "graph/ops/fused_attention.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "graph/ops/operands.h"

namespace octavo {
namespace {

using cpu::MatrixStack;
using cpu::ScoreChange;

constexpr size_t kUsualSteps = 6;
// So many products of bytes fit int32.
constexpr int64_t kMaxQuantizedFeatures = 1 << 15;

// An operand as [stack..., position, feature].
struct OrderedHeads {
  OrderedHeads(const Shape& shape, const Permutation& order) : axes(Permute(shape, order)) {}

  std::span<const int64_t> stack() const { return std::span(axes).first(axes.size() - 2); }
  int64_t count() const { return ElementCount(stack()); }
  int64_t positions() const { return axes[axes.size() - 2]; }
  int64_t features() const { return axes.back(); }

  Shape axes;
};

// Counting from the last axis, which is 0. Axes that `shape` lacks have size 1.
int64_t SizeFromEnd(std::span<const int64_t> shape, size_t axis) {
  return axis < shape.size() ? shape[shape.size() - 1 - axis] : 1;
}

MatrixStack BroadcastStack(const Shape& mask, std::span<const int64_t> stack) {
  size_t axis = 0;
  int64_t stride = 1;
  const auto next_step = [&] {
    const int64_t size = SizeFromEnd(mask, axis++);
    return size == 1 ? 0 : std::exchange(stride, stride * size);
  };
  MatrixStack layout;
  layout.column_step = next_step();
  layout.row_step = next_step();
  for (size_t i = 0; i < stack.size(); ++i) {
    layout.sizes[MatrixStack::kMaxAxes - 1 - i] = SizeFromEnd(stack, i);
    layout.steps[MatrixStack::kMaxAxes - 1 - i] = next_step();
  }
  return layout;
}

absl::Status CheckScoreStep(const ScoreStep& step, const Operand& operand, const Shape& scores) {
  const bool is_float = step.change == ScoreChange::kScale || step.change == ScoreChange::kAdd;
  bool fits = operand.type == (is_float ? DataType::kFloat32 : DataType::kBool) &&
              (step.change != ScoreChange::kScale || operand.count() == 1);
  for (size_t axis = 0; axis < operand.rank(); ++axis) {
    const int64_t size = SizeFromEnd(operand.shape, axis);
    fits = fits && (size == 1 || size == SizeFromEnd(scores, axis));
  }
  if (fits) return absl::OkStatus();
  return Invalid(FormatInfo(operand), " does not fit scores of shape ", FormatShape(scores));
}

class FusedAttentionOp final : public Op {
 public:
  explicit FusedAttentionOp(AttentionForm form)
      : form_(std::move(form)), output_stack_order_(Inverse(form_.output_order)) {}

  std::string_view name() const override { return "FusedAttention"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const cpu::AttentionFormats& formats = form_.formats;
    const std::array operand_formats = {formats.queries, formats.keys, formats.values};
    for (size_t i = 0; i < operand_formats.size(); ++i) {
      const DataType type = operand_formats[i].value_or(Quantization{DataType::kFloat32}).type;
      if (inputs[i].type != type || inputs[i].rank() > MatrixStack::kMaxAxes + 2) {
        return Unsupported("input ", i, " is ", FormatInfo(inputs[i]), ", but must be ", type,
                           " of rank ", MatrixStack::kMaxAxes + 2, " or less");
      }
    }
    OrderedHeads queries(inputs[0].shape, form_.query_order);
    const OrderedHeads keys(inputs[1].shape, form_.key_order);
    const OrderedHeads values(inputs[2].shape, form_.value_order);
    const auto serves = [&](const OrderedHeads& shared) {
      return shared.count() > 0 && queries.count() % shared.count() == 0;
    };
    if (queries.features() != keys.features() || keys.positions() != values.positions() ||
        !serves(keys) || !serves(values)) {
      return Invalid("queries ", FormatShape(queries.axes), ", keys ", FormatShape(keys.axes),
                     " and values ", FormatShape(values.axes), " do not fit together");
    }
    if (formats.keys && keys.features() > kMaxQuantizedFeatures) {
      return Unsupported("a quantized head has ", keys.features(), " features, above the limit of ",
                         kMaxQuantizedFeatures);
    }
    Shape& shape = queries.axes;
    shape.back() = keys.positions();
    for (const ScoreStep& step : form_.steps) {
      if (step.input == 0) continue;
      ABSL_RETURN_IF_ERROR(CheckScoreStep(step, inputs[step.input], shape));
    }
    shape.back() = values.features();
    return TensorInfos{{DataType::kFloat32, Permute(shape, form_.output_order)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Operands& inputs = args.inputs;
    const OrderedHeads queries(inputs[0].shape, form_.query_order);
    return AttentionKernel({.queries = queries.positions(),
                            .keys = inputs[1].shape[form_.key_order.rbegin()[1]],
                            .key_features = queries.features(),
                            .value_features = args.outputs[0].shape.back(),
                            .query_layout = StackOf(inputs[0].shape, form_.query_order),
                            .key_layout = StackOf(inputs[1].shape, form_.key_order),
                            .value_layout = StackOf(inputs[2].shape, form_.value_order),
                            .output_layout = StackOf(args.outputs[0].shape, output_stack_order_),
                            .zero_rows = form_.zero_rows,
                            .formats = form_.formats},
                           queries.stack(), form_.steps, inputs);
  }

 private:
  AttentionForm form_;
  Permutation output_stack_order_;
};

struct PlacedScoreStep {
  ScoreStep step;
  MatrixStack layout;
};

// Neighbouring factors become one.
absl::InlinedVector<cpu::ScoreStage, kUsualSteps> StagesFor(std::span<const PlacedScoreStep> steps,
                                                            const RunArgs& run) {
  absl::InlinedVector<cpu::ScoreStage, kUsualSteps> stages;
  for (const auto& [step, layout] : steps) {
    if (step.change != ScoreChange::kScale) {
      stages.push_back({step.change, step.value, run.input(step.input), layout, step.rounding});
      continue;
    }
    if (stages.empty() || (stages.back().change != ScoreChange::kScale &&
                           stages.back().change != ScoreChange::kConvert)) {
      stages.emplace_back();
    }
    const float factor = step.input != 0 ? *run.input<float>(step.input) : 1;
    stages.back().value *= step.divides ? step.value / factor : step.value * factor;
  }
  return stages;
}

}  // namespace

OpPtr FusedAttention(AttentionForm form) {
  return std::make_shared<FusedAttentionOp>(std::move(form));
}

MatrixStack StackOf(const Shape& shape, const Permutation& order) {
  const auto step = [&](int64_t axis) { return ElementCount(std::span(shape).subspan(axis + 1)); };
  const size_t axes = order.size() - 2;
  MatrixStack layout{.row_step = step(order[axes]), .column_step = step(order.back())};
  for (size_t i = 0; i < axes; ++i) {
    layout.sizes[MatrixStack::kMaxAxes - axes + i] = shape[order[i]];
    layout.steps[MatrixStack::kMaxAxes - axes + i] = step(order[i]);
  }
  return layout;
}

Kernel AttentionKernel(const cpu::AttentionShape& shape, std::span<const int64_t> stack,
                       std::span<const ScoreStep> steps, const Operands& inputs) {
  absl::InlinedVector<PlacedScoreStep, kUsualSteps> placed;
  for (const ScoreStep& step : steps) {
    placed.push_back({step, BroadcastStack(inputs[step.input].shape, stack)});
  }
  const cpu::Attention attention(shape);
  Kernel kernel = InfallibleKernel(
      [attention, placed = std::move(placed)](const RunArgs& run) {
        attention.Run({.queries = run.input(0),
                       .keys = run.input(1),
                       .values = run.input(2),
                       .stages = StagesFor(placed, run),
                       .output = run.output<float>(),
                       .scratch = run.scratch,
                       .stop = run.stop});
      },
      shape.formats.keys || shape.formats.values ? "int16 tiles" : "float tiles");
  if (shape.formats.keys || shape.formats.values) kernel.exactness = "int16 products";
  kernel.scratch_bytes = attention.scratch_bytes();
  return kernel;
}

}  // namespace octavo
