#include "graph/passes/fuse_float_patterns.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "graph/ops/registry.h"
#include "graph/ops/softmax.h"
#include "graph/passes/editor.h"

namespace octavo {
namespace {

// The operand of a binary node that is not `known`; kOmitted if `known` is neither.
ValueId OtherInput(const Node* node, ValueId known) {
  if (node == nullptr) return kOmitted;
  if (node->input(0) == known) return node->input(1);
  return node->input(1) == known ? node->input(0) : kOmitted;
}

// Exporters print constants such as √2 to as few as five digits.
bool IsAbout(std::optional<float> value, float wanted) {
  return value && std::abs(*value - wanted) <= 1e-5F * wanted;
}

struct Scaled {
  ValueId value;
  float factor;
};

// Sees `id` as some value times a constant, through a Mul or a Div.
std::optional<Scaled> AsScaled(const Editor& editor, ValueId id) {
  if (const Node* product = editor.Producer(id, "Mul")) {
    for (const size_t side : {0, 1}) {
      if (const auto factor = editor.Scalar(product->input(1 - side))) {
        return Scaled{product->input(side), *factor};
      }
    }
  } else if (const Node* quotient = editor.Producer(id, "Div")) {
    const std::optional<float> divisor = editor.Scalar(quotient->input(1));
    if (divisor && std::isnormal(1 / *divisor)) return Scaled{quotient->input(0), 1 / *divisor};
  }
  return std::nullopt;
}

// x * (1 + erf(x / √2)) * 0.5, with the three factors in any order.
void FuseGelu(Editor& editor, const Node& erf) {
  const std::optional<Scaled> argument = AsScaled(editor, erf.input(0));
  const Node* sum = editor.SoleConsumer(erf.outputs[0], "Add");
  if (!argument || !IsAbout(argument->factor, 1 / std::numbers::sqrt2_v<float>) ||
      editor.Scalar(OtherInput(sum, erf.outputs[0])) != 1.0F) {
    return;
  }
  const Node* first = editor.SoleConsumer(sum->outputs[0], "Mul");
  if (first == nullptr) return;
  const ValueId x = argument->value;
  const ValueId factor = OtherInput(first, sum->outputs[0]);
  const ValueId product = first->outputs[0];
  const auto is_half_of = [&](ValueId id, ValueId whole) {
    const std::optional<Scaled> scaled = AsScaled(editor, id);
    return scaled && scaled->value == whole && scaled->factor == 0.5F;
  };

  ValueId result = is_half_of(factor, x) ? product : kOmitted;
  if (const Node* second = editor.SoleConsumer(product); second != nullptr && result == kOmitted) {
    const bool halved_last = factor == x && is_half_of(second->outputs[0], product);
    const bool halved_first = editor.Scalar(factor) == 0.5F && second->op->name() == "Mul" &&
                              OtherInput(second, product) == x;
    if (halved_last || halved_first) result = second->outputs[0];
  }
  if (result != kOmitted) editor.Replace(result, MakeOp("Gelu", 1), {x});
}

// The first axis of a ReduceMean that keeps its axes and averages over the trailing ones.
std::optional<int64_t> TrailingMeanAxis(const Editor& editor, const Node* mean) {
  if (mean == nullptr) return std::nullopt;
  const Shape from = editor.info(mean->input(0)).shape;
  const Shape to = editor.info(mean->outputs[0]).shape;
  if (from.size() != to.size() || from == to) return std::nullopt;
  const auto first = std::ranges::mismatch(from, to).in2;
  if (!std::all_of(first, to.end(), [](int64_t size) { return size == 1; })) return std::nullopt;
  return first - to.begin();
}

// What `id` is the square of, or kOmitted.
ValueId SquareRootOf(const Editor& editor, ValueId id) {
  if (const Node* power = editor.Producer(id, "Pow")) {
    return editor.Scalar(power->input(1)) == 2.0F ? power->input(0) : kOmitted;
  }
  const Node* product = editor.Producer(id, "Mul");
  return product != nullptr && product->input(0) == product->input(1) ? product->input(0)
                                                                      : kOmitted;
}

// Takes into `result` its one reader, if that is an `op_name` with one operand element per column,
// and returns that operand.
ValueId TakeParameter(const Editor& editor, ValueId& result, std::string_view op_name,
                      int64_t axis) {
  const Node* reader = editor.SoleConsumer(result, op_name);
  if (reader == nullptr) return kOmitted;
  const ValueId parameter = OtherInput(reader, result);
  const TensorInfo info = editor.info(result);
  const Shape shape = editor.info(parameter).shape;
  const auto row = std::span(info.shape).subspan(axis);
  if (editor.info(reader->outputs[0]) != info || ElementCount(shape) != ElementCount(row) ||
      shape.size() < row.size() || !std::ranges::equal(std::span(shape).last(row.size()), row)) {
    return kOmitted;
  }
  result = reader->outputs[0];
  return parameter;
}

// (x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon), then any scale and bias.
void FuseLayerNormalization(Editor& editor, const Node& quotient) {
  const Node* centered = editor.Producer(quotient.input(0), "Sub");
  const Node* root = editor.Producer(quotient.input(1), "Sqrt");
  if (centered == nullptr || root == nullptr) return;
  const ValueId x = centered->input(0);
  const Node* mean = editor.Producer(centered->input(1), "ReduceMean");
  const std::optional<int64_t> axis = TrailingMeanAxis(editor, mean);
  const Node* padded = editor.Producer(root->input(0), "Add");
  if (!axis || mean->input(0) != x || padded == nullptr) return;

  const size_t side = editor.Scalar(padded->input(1)) ? 0 : 1;
  const std::optional<float> epsilon = editor.Scalar(padded->input(1 - side));
  const Node* variance = editor.Producer(padded->input(side), "ReduceMean");
  if (!epsilon || TrailingMeanAxis(editor, variance) != axis) return;
  // Some exporters subtract the mean a second time for the variance.
  const Node* deviation = editor.Producer(SquareRootOf(editor, variance->input(0)), "Sub");
  if (deviation == nullptr || deviation->inputs != centered->inputs) return;

  ValueId result = quotient.outputs[0];
  const ValueId scale = TakeParameter(editor, result, "Mul", *axis);
  const ValueId bias = TakeParameter(editor, result, "Add", *axis);
  editor.Replace(result, MakeOp("LayerNormalization", 2, {{"axis", *axis}, {"epsilon", *epsilon}}),
                 {x, scale, bias});
}

// Softmax(scores * scale + mask), where either part may be missing.
void FuseMaskedSoftmax(Editor& editor, const Node& softmax) {
  const ValueId logits = softmax.input(0);
  const auto fuse = [&](ValueId scores, ValueId mask) {
    const std::optional<Scaled> scaled =
        editor.SoleConsumer(scores) != nullptr ? AsScaled(editor, scores) : std::nullopt;
    if (!scaled && mask == kOmitted) return false;
    const auto [value, factor] = scaled.value_or(Scaled{scores, 1});
    return editor.Replace(softmax.outputs[0], MaskedSoftmax(factor), {value, mask});
  };
  const Node* sum = editor.Producer(logits, "Add");
  if (sum == nullptr || editor.SoleConsumer(logits) == nullptr) {
    fuse(logits, kOmitted);
  } else if (!fuse(sum->input(0), sum->input(1))) {
    fuse(sum->input(1), sum->input(0));
  }
}

}  // namespace

void FuseFloatPatterns(Graph& graph) {
  Editor editor(graph);
  editor.ForEachNode([&](Node& node) {
    if (node.outputs.empty()) return;
    const TensorInfo info = editor.info(node.outputs[0]);
    if (info.type != DataType::kFloat32) return;
    if (node.op->name() == "Erf") {
      FuseGelu(editor, node);
    } else if (node.op->name() == "Div") {
      FuseLayerNormalization(editor, node);
    } else if (IsSoftmaxOfLastAxis(*node.op, info.rank())) {
      FuseMaskedSoftmax(editor, node);
    }
  });
}

}  // namespace octavo
