#include "graph/passes/move_quantization.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "graph/ops/quantize_linear.h"
#include "graph/ops/transpose.h"
#include "graph/passes/quantized_value.h"

namespace octavo {
namespace {

// Quantizing before a pool or slice does more work, but often fuses into the step before.
constexpr int64_t kMaxHoistGrowth = 9;

Shape AreEqual(std::span<const Shape> shapes, const Shape& /*unused*/) {
  return {shapes[0] == shapes[1] ? 1 : 0};
}

// Of a selector's output and then its data inputs.
Shape IsWorthHoisting(std::span<const Shape> shapes, const Shape& /*unused*/) {
  int64_t elements = 0;
  for (const Shape& input : shapes.subspan(1)) elements += ElementCount(input);
  return {elements <= kMaxHoistGrowth * ElementCount(shapes[0]) ? 1 : 0};
}

std::vector<size_t> DataInputs(const Node& node) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kOmitted && Contains(node.op->traits().data_inputs, i)) {
      indices.push_back(i);
    }
  }
  return indices;
}

// A Quantize or Dequantize like `node`, on other data.
ValueId AddLike(Editor& editor, const Node& node, ValueId data) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = data;
  const ValueId result = editor.Add(node.op, std::move(inputs));
  editor.Producer(result)->sources = node.sources;
  return result;
}

// Adds `node` again on other inputs. Gives nothing if it refuses them.
std::vector<ValueId> TryAddLike(Editor& editor, const Node& node, std::vector<ValueId> inputs) {
  std::vector<ValueId> outputs = editor.TryAdd(node.op, std::move(inputs));
  if (!outputs.empty()) editor.Producer(outputs[0])->sources = node.sources;
  return outputs;
}

// Such as the Cast to its own type that PyTorch puts after each Quantize.
bool DropIdentity(Editor& editor, Decisions& decisions, const Node& node) {
  const auto* transpose = dynamic_cast<const TransposeOp*>(node.op.get());
  const bool moves_nothing =
      transpose != nullptr
          ? std::ranges::is_sorted(transpose->PermutationFor(editor.info(node.inputs[0]).rank()))
          : node.op->name() == "Cast" || node.op->traits().view;
  if (!moves_nothing) return false;
  const TensorInfo from = editor.info(node.inputs[0]);
  const TensorInfo to = editor.info(node.outputs[0]);
  if (from.type != to.type || from.rank() != to.rank() ||
      decisions.Decide(AreEqual, {from.shape, to.shape}).front() == 0) {
    return false;
  }
  editor.Bypass(node.outputs[0], node.inputs[0]);
  return true;
}

// Such as a decoder's first keys, joined to an empty past.
bool DropLoneConcat(Editor& editor, const Node& node) {
  if (node.op->name() != "Concat") return false;
  std::vector<ValueId> parts = node.inputs;
  std::erase_if(parts, [&](ValueId id) { return editor.info(id).count() == 0; });
  if (parts.size() != 1) return false;
  editor.Bypass(node.outputs[0], parts[0]);
  return true;
}

bool Cancel(Editor& editor, const Node& quantize) {
  const std::optional<QuantizedValue> source = QuantizedSource(editor, quantize.inputs[0]);
  if (!source || source->format != FormatOf(editor, &quantize)) return false;
  editor.Bypass(quantize.outputs[0], source->bytes);
  return true;
}

void HoistQuantize(Editor& editor, Decisions& decisions, const Node& quantize) {
  const ValueId real = quantize.inputs[0];
  const Node* selector = editor.Producer(real);
  if (selector == nullptr || !selector->op->traits().selects_elements ||
      selector->outputs.size() != 1 || !QuantizedResult(editor, real)) {
    return;
  }
  std::vector<ValueId> inputs = selector->inputs;
  std::vector<Shape> shapes = {editor.info(real).shape};
  for (const size_t i : DataInputs(*selector)) shapes.push_back(editor.info(inputs[i]).shape);
  if (decisions.Decide(IsWorthHoisting, std::move(shapes)).front() == 0) return;
  for (const size_t i : DataInputs(*selector)) inputs[i] = AddLike(editor, quantize, inputs[i]);
  const std::vector<ValueId> outputs = TryAddLike(editor, *selector, std::move(inputs));
  if (!outputs.empty()) editor.Bypass(quantize.outputs[0], outputs[0]);
}

void SinkDequantize(Editor& editor, const Node& selector) {
  std::vector<ValueId> inputs = selector.inputs;
  const Node* dequantize = editor.Producer(inputs[0]);
  const std::optional<Quantization> format = FormatOf(editor, dequantize);
  for (const size_t i : DataInputs(selector)) {
    const std::optional<QuantizedValue> source = QuantizedSource(editor, inputs[i]);
    if (!source || source->format != format) return;
    inputs[i] = source->bytes;
  }
  const std::vector<ValueId> outputs = TryAddLike(editor, selector, std::move(inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    // Any other output holds indices.
    const bool is_data = editor.info(outputs[i]).type == format->type;
    editor.Bypass(selector.outputs[i],
                  is_data ? AddLike(editor, *dequantize, outputs[i]) : outputs[i]);
  }
}

// Gemm's weights are often per channel and transposed.
void SinkPerAxisDequantize(Editor& editor, const Node& node, const TransposeOp& transpose) {
  const Node* dequantize = editor.Producer(node.inputs[0], kDequantize);
  if (dequantize == nullptr) return;
  QuantizeAttributes attributes = static_cast<const DequantizeOp&>(*dequantize->op).attributes();
  if (attributes.block_size != 0) return;
  std::vector<ValueId> inputs = dequantize->inputs;
  if (editor.info(inputs[1]).count() != 1) {
    const size_t rank = editor.info(inputs[0]).rank();
    attributes.axis =
        Inverse(transpose.PermutationFor(rank))[*NormalizeAxis(*attributes.axis, rank)];
  }
  inputs[0] = TryAddLike(editor, node, {inputs[0]}).front();
  editor.Replace(node.outputs[0], std::make_shared<DequantizeOp>(attributes), std::move(inputs));
}

}  // namespace

void MoveQuantization(Graph& graph, Decisions& decisions) {
  Editor editor(graph);
  editor.ForEachNode([&](const Node& node) {
    if (DropIdentity(editor, decisions, node) || DropLoneConcat(editor, node)) return;
    if (node.op->name() == kQuantize) {
      if (!Cancel(editor, node)) HoistQuantize(editor, decisions, node);
    } else if (!node.op->traits().selects_elements) {
      return;
    } else if (QuantizedSource(editor, node.inputs[0])) {
      SinkDequantize(editor, node);
    } else if (const auto* transpose = dynamic_cast<const TransposeOp*>(node.op.get())) {
      SinkPerAxisDequantize(editor, node, *transpose);
    }
  });
}

}  // namespace octavo
