// ONNX's Attention without a key-value cache, rewritten into matrix products and a Softmax.

#include <algorithm>
#include <limits>
#include <memory>

#include "graph/ops/heads.h"
#include "graph/ops/operands.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

// What to add to the scores, whose shape is input 0, for the mask in input 1 and for causality.
class AttentionBiasOp final : public Op {
 public:
  // A mask of one column stands for every key if `broadcasts_keys`, as in opset 23.
  AttentionBiasOp(bool causal, bool broadcasts_keys)
      : causal_(causal), broadcasts_keys_(broadcasts_keys) {}

  std::string_view name() const override { return "AttentionBias"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(0)}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const Shape scores = inputs[0].constant->ToInts();
    const Operand& mask = inputs[1];
    if (!mask.present) return TensorInfos{{DataType::kFloat32, {scores[2], scores[3]}}};
    if (mask.type != DataType::kBool && mask.type != DataType::kFloat32) {
      return Unsupported("a mask of type ", mask.type, " is not supported");
    }
    Shape shape = mask.shape;
    shape.insert(shape.begin(), shape.size() < 2 ? 2 - shape.size() : 0, 1);
    // Keys past the end of a short mask are masked out.
    shape.back() = std::max(shape.back(), scores[3]);
    if (Broadcast(shape, scores).value_or(Shape()) != scores) {
      return Invalid("a mask of shape ", FormatShape(mask.shape), " does not fit scores of shape ",
                     FormatShape(scores));
    }
    if (causal_) shape[shape.size() - 2] = scores[2];
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& shape = args.outputs[0].shape;
    const Operand& mask = args.inputs[1];
    const AxisSplit bias(shape, static_cast<int>(shape.size()) - 2);
    const int64_t mask_rows = mask.present && mask.rank() > 1 ? mask.shape[mask.rank() - 2] : 1;
    const int64_t mask_keys = !mask.present        ? bias.inner
                              : mask.shape.empty() ? 1
                                                   : mask.shape.back();
    const int64_t step = mask_keys == 1 && (broadcasts_keys_ || mask.shape.empty()) ? 0 : 1;
    return InfallibleKernel([=, causal = causal_, type = mask.type](const RunArgs& run) {
      constexpr float kMasked = -std::numeric_limits<float>::infinity();
      for (int64_t row = 0; row < bias.outer * bias.size; ++row) {
        const int64_t query = row % bias.size;
        const int64_t first = (row / bias.size * mask_rows + query % mask_rows) * mask_keys;
        const int64_t keys =
            std::min(step == 0 ? bias.inner : mask_keys, causal ? query + 1 : bias.inner);
        float* output = run.output<float>() + row * bias.inner;
        for (int64_t key = 0; key < keys; ++key) {
          const int64_t at = first + key * step;
          if (type == DataType::kBool) {
            output[key] = run.input<bool>(1)[at] ? 0 : kMasked;
          } else {
            output[key] = run.input(1) == nullptr ? 0 : run.input<float>(1)[at];
          }
        }
        std::fill(output + keys, output + bias.inner, kMasked);
      }
    });
  }

 private:
  bool causal_;
  bool broadcasts_keys_;
};

// Multiplies each head of `left` by the head of `right` that its group shares.
absl::StatusOr<ValueId> MultiplyGroups(Lowering& lowering, ValueId left, ValueId right) {
  // Input 1 is the shape of `right`, and then of `left`.
  const auto stack = [](const Operands& inputs) -> absl::StatusOr<Shape> {
    const Shape& x = inputs[0].shape;
    const int64_t groups = inputs[1].constant->ToInts()[1];
    if (groups > 0 && x[1] % groups == 0) return Shape{x[0], groups, x[1] / groups * x[2], x[3]};
    return Invalid(x[1], " query heads do not divide among ", groups, " key and value heads");
  };
  const auto unstack = [](const Operands& inputs) {
    const Shape sizes = inputs[1].constant->ToInts();
    return Shape{inputs[0].shape[0], sizes[1], sizes[2], inputs[0].shape[3]};
  };
  ABSL_ASSIGN_OR_RETURN(const ValueId left_shape, lowering.Add("Shape", {left}));
  ABSL_ASSIGN_OR_RETURN(const ValueId right_shape, lowering.Add("Shape", {right}));
  const ValueId stacked = lowering.Add(MakeViewOp("MergeAxes", stack), {left, right_shape});
  ABSL_ASSIGN_OR_RETURN(const ValueId product, lowering.Add("MatMul", {stacked, right}));
  return lowering.Add(MakeViewOp("SplitAxes", unstack), {product, left_shape});
}

absl::StatusOr<ValueId> Scale(Lowering& lowering, ValueId scores, ValueId queries) {
  if (const auto scale = lowering.attributes.Find<float>("scale")) {
    return lowering.Add("Mul", {scores, lowering.graph.AddConstant(Tensor::Scalar(*scale))});
  }
  ABSL_ASSIGN_OR_RETURN(ValueId size, lowering.Add("Shape", {queries}, {{"start", int64_t{3}}}));
  ABSL_ASSIGN_OR_RETURN(size, lowering.Add("CastLike", {size, scores}));
  ABSL_ASSIGN_OR_RETURN(const ValueId root, lowering.Add("Sqrt", {size}));
  return lowering.Add("Div", {scores, root});
}

absl::StatusOr<ValueId> Cap(Lowering& lowering, ValueId scores) {
  const float stated = lowering.attributes.Float("softcap", 0);
  if (!(stated > 0)) return scores;
  const ValueId cap = lowering.graph.AddConstant(Tensor::Scalar(stated));
  ABSL_ASSIGN_OR_RETURN(scores, lowering.Add("Div", {scores, cap}));
  ABSL_ASSIGN_OR_RETURN(scores, lowering.Add("Tanh", {scores}));
  return lowering.Add("Mul", {scores, cap});
}

absl::StatusOr<ValueId> Mask(Lowering& lowering, ValueId scores) {
  const bool causal = lowering.attributes.Flag("is_causal");
  if (!causal && lowering.input(3) == kOmitted) return scores;
  ABSL_ASSIGN_OR_RETURN(const ValueId shape, lowering.Add("Shape", {scores}));
  const ValueId bias = lowering.Add(
      std::make_shared<AttentionBiasOp>(causal, lowering.opset() < 24), {shape, lowering.input(3)});
  return lowering.Add("Add", {scores, bias});
}

}  // namespace

absl::Status LowerAttention(Lowering& lowering) {
  if (lowering.call.inputs.size() > 4) return Unsupported("a key-value cache is not supported");
  Attributes& attributes = lowering.attributes;
  // It selects the fourth output, which is refused.
  attributes.Ignore("qk_matmul_output_mode");
  if (attributes.Int("softmax_precision", 1) != 1) {
    return Unsupported("a 'softmax_precision' other than float32 is not supported");
  }
  const int64_t shared_heads = attributes.Int("kv_num_heads", 0);
  const ValueId queries =
      UnpackHeads(lowering, lowering.input(0), attributes.Int("q_num_heads", 0));
  const ValueId values = UnpackHeads(lowering, lowering.input(2), shared_heads);
  ABSL_ASSIGN_OR_RETURN(
      const ValueId keys,
      lowering.Add("Transpose", {UnpackHeads(lowering, lowering.input(1), shared_heads)},
                   {{"perm", Shape{0, 1, 3, 2}}}));

  ABSL_ASSIGN_OR_RETURN(ValueId scores, MultiplyGroups(lowering, queries, keys));
  ABSL_ASSIGN_OR_RETURN(scores, Scale(lowering, scores, queries));
  ABSL_ASSIGN_OR_RETURN(scores, Cap(lowering, scores));
  ABSL_ASSIGN_OR_RETURN(scores, Mask(lowering, scores));
  ABSL_ASSIGN_OR_RETURN(const ValueId weights, lowering.Add("Softmax", {scores}));
  ABSL_ASSIGN_OR_RETURN(const ValueId mixed, MultiplyGroups(lowering, weights, values));
  ABSL_ASSIGN_OR_RETURN(const ValueId result, PackHeadsLike(lowering, mixed, lowering.input(0)));
  return lowering.Return(result);
}

}  // namespace octavo
