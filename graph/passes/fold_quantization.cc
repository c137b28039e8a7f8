#include "graph/passes/fold_quantization.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "graph/ops/average_pool.h"
#include "graph/ops/conv.h"
#include "graph/ops/integer_product.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/quantized_elementwise.h"
#include "graph/ops/registry.h"
#include "graph/ops/transpose.h"
#include "graph/ops/wide_product.h"
#include "graph/passes/quantized_value.h"
#include "kernels/product/wide_product.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;

bool IsSixteenBit(DataType type) { return type == DataType::kUint16 || type == DataType::kInt16; }

// Whether the weights are such as an input of 16 bits can be multiplied by.
bool SuitsWideProduct(const Editor& editor, const Node& product) {
  const auto* conv = dynamic_cast<const ConvOp*>(product.op.get());
  const Node* weights = editor.Producer(product.inputs[1], kDequantize);
  if (weights == nullptr) return false;
  const TensorInfo info = editor.info(weights->inputs[0]);
  const auto is_constant = [&](ValueId id) {
    const Node* transpose = editor.Producer(id, "Transpose");
    return id == kOmitted || editor.constant(transpose != nullptr ? transpose->inputs[0] : id);
  };
  if (info.count() == 0 || (conv != nullptr ? conv->attributes().groups != 1 : info.rank() != 2)) {
    return false;
  }
  return is_constant(weights->inputs[0]) && is_constant(weights->input(2)) &&
         info.count() / info.shape[conv != nullptr ? 0 : 1] <= product::kMaxWideDepth;
}

// Why `id` cannot enter an integer product, whose parameters may vary along `free_axis`; or "".
std::string FindObstacle(const Editor& editor, ValueId id, std::optional<int> free_axis,
                         bool may_be_wide) {
  const Node* node = editor.Producer(id, kDequantize);
  if (node == nullptr) return "is not quantized";
  const TensorInfo data = editor.info(node->inputs[0]);
  if (!IsEightBit(data.type) && !(may_be_wide && IsSixteenBit(data.type))) {
    return absl::StrCat("is ", data.type, ", not 8-bit");
  }
  if (editor.info(id).type != DataType::kFloat32 ||
      editor.info(node->inputs[1]).type != DataType::kFloat32) {
    return "is dequantized in float16";
  }
  if (editor.info(node->inputs[1]).count() == 1) return "";
  const QuantizeAttributes& attributes = static_cast<const DequantizeOp&>(*node->op).attributes();
  if (attributes.block_size != 0) return "is quantized in blocks";
  const int axis = *NormalizeAxis(*attributes.axis, data.rank());
  return axis == free_axis ? "" : absl::StrCat("has a scale per index of axis ", axis);
}

// The int32 values behind a bias that is in units of the sums, as quantizers make it.
std::optional<ValueId> FindIntegerBias(const Editor& editor, ValueId bias,
                                       const std::vector<ValueId>& product) {
  const Node* node = editor.Producer(bias, kDequantize);
  if (node == nullptr) return std::nullopt;
  const std::optional<Tensor> values = editor.constant(node->inputs[0]);
  const std::optional<Tensor> units = editor.constant(node->inputs[1]);
  const std::optional<Tensor> zero_points =
      node->input(2) == kOmitted ? Tensor() : editor.constant(node->inputs[2]);
  const std::optional<Tensor> weight_scales = editor.constant(product[kScale]);
  const std::optional<float> input_scale = editor.Scalar(product[kInputScale]);
  if (!values || !units || !zero_points || !weight_scales || !input_scale ||
      values->type() != DataType::kInt32 || units->count() != weight_scales->count() ||
      std::ranges::any_of(zero_points->ToFloats(), [](float zero) { return zero != 0; })) {
    return std::nullopt;
  }
  const auto is_product = [&](float unit, float scale) { return unit == *input_scale * scale; };
  if (!std::ranges::equal(units->ToFloats(), weight_scales->ToFloats(), is_product)) {
    return std::nullopt;
  }
  return node->inputs[0];
}

// What a convolution's weights are transposed from, if that is in the order which it wants.
std::optional<ValueId> FindRows(const Editor& editor, ValueId weights) {
  const Node* node = editor.Producer(weights, "Transpose");
  const size_t rank = editor.info(weights).rank();
  if (node == nullptr ||
      static_cast<const TransposeOp&>(*node->op).PermutationFor(rank) != Inverse(RowOrder(rank))) {
    return std::nullopt;
  }
  return node->inputs[0];
}

void FoldProduct(Editor& editor, Node& node) {
  const auto* conv = dynamic_cast<const ConvOp*>(node.op.get());
  const int weight_rank = static_cast<int>(editor.info(node.inputs[1]).rank());
  std::optional<int> channel_axis;
  if (weight_rank > 1) channel_axis = conv != nullptr ? 0 : weight_rank - 1;
  for (const int i : {0, 1}) {
    const std::string obstacle =
        FindObstacle(editor, node.inputs[i], i == 0 ? std::nullopt : channel_axis,
                     i == 0 && SuitsWideProduct(editor, node));
    if (obstacle.empty()) continue;
    node.note =
        absl::StrCat("runs in float: its ", i == 0 ? "first" : "second", " input ", obstacle);
    return;
  }

  std::vector<ValueId> inputs =
      IntegerProductInputs(*editor.Producer(node.inputs[0]), *editor.Producer(node.inputs[1]));
  const bool is_wide = IsSixteenBit(editor.info(inputs[kInput]).type);
  if (const std::optional<ValueId> bias = FindIntegerBias(editor, node.input(2), inputs);
      bias && !is_wide) {
    inputs[kIntegerBias] = *bias;
  } else {
    inputs[kBias] = node.input(2);
  }
  std::optional<ConvAttributes> attributes;
  if (conv != nullptr) {
    attributes = conv->attributes();
    if (const std::optional<ValueId> rows = FindRows(editor, inputs[kWeights])) {
      attributes->weights_are_rows = true;
      inputs[kWeights] = *rows;
    }
  }
  const Epilogue to_float{.output = {.type = DataType::kFloat32}};
  editor.Replace(node.outputs[0],
                 is_wide ? WideProduct(std::move(attributes))
                         : std::make_shared<IntegerProductOp>(std::move(attributes), to_float),
                 std::move(inputs));
}

// Exporters spell the pool of a squeeze-and-excite block so.
bool IsMeanOfEachImage(const Editor& editor, const Node& node) {
  if (node.op->name() != "ReduceMean") return false;
  const Shape from = editor.info(node.inputs[0]).shape;
  return from.size() == 4 && editor.info(node.outputs[0]).shape == Shape{from[0], from[1], 1, 1} &&
         from[2] != 0 && from[3] != 0;
}

void FoldAveragePool(Editor& editor, const Node& node, const Op& float_pool) {
  const std::optional<QuantizedValue> input = QuantizedSource(editor, node.inputs[0]);
  const std::optional<QuantizedValue> output = QuantizedResult(editor, node.outputs[0]);
  if (!input || !output) return;
  if (OpPtr pool = QuantizedAveragePool(float_pool, input->format, output->format)) {
    editor.Replace(output->bytes, std::move(pool), {input->bytes});
  }
}

void FoldBinary(Editor& editor, const Node& node, cpu::QuantizedBinary::Kind kind) {
  const std::optional<QuantizedValue> left = QuantizedSource(editor, node.inputs[0]);
  const std::optional<QuantizedValue> right = QuantizedSource(editor, node.inputs[1]);
  const Node* next = editor.SoleConsumer(node.outputs[0]);
  const std::optional<Clamp> clamp = ClampOf(editor, next);
  const std::optional<QuantizedValue> output =
      QuantizedResult(editor, (clamp ? *next : node).outputs[0]);
  if (!left || !right || !output) return;
  editor.Replace(output->bytes,
                 std::make_shared<QuantizedBinaryOp>(cpu::QuantizedBinary{
                     kind, left->format, right->format, clamp.value_or(Clamp()), output->format}),
                 {left->bytes, right->bytes});
}

}  // namespace

void FoldQuantization(Graph& graph) {
  using enum cpu::QuantizedBinary::Kind;
  Editor editor(graph);
  editor.ForEachNode([&](Node& node) {
    const std::string_view name = node.op->name();
    if (name == "Conv" || name == "MatMul") FoldProduct(editor, node);
    if (name == "AveragePool" || name == "GlobalAveragePool")
      FoldAveragePool(editor, node, *node.op);
    if (IsMeanOfEachImage(editor, node))
      FoldAveragePool(editor, node, *MakeOp("GlobalAveragePool", 1));
    if (name == "Add") FoldBinary(editor, node, kAdd);
    if (name == "Sub") FoldBinary(editor, node, kSubtract);
    if (name == "Mul") FoldBinary(editor, node, kMultiply);
  });
}

}  // namespace octavo
