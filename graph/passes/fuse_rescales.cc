#include "graph/passes/fuse_rescales.h"

#include <memory>
#include <optional>
#include <utility>

#include "graph/ops/integer_product.h"
#include "graph/ops/tensorflow/rescale.h"
#include "graph/ops/transpose.h"
#include "graph/passes/editor.h"
#include "kernels/cpu/rescale_chain.h"

namespace octavo {
namespace {

using cpu::RescaleChain;
using cpu::RescaleRule;
using cpu::RescaleStage;

template <typename T>
const T* OpOf(const Node* node) {
  return node == nullptr ? nullptr : dynamic_cast<const T*>(node->op.get());
}

// A product whose result is still its integer sums, or what earlier stages made of them.
struct Product {
  const IntegerProductOp* op;
  std::vector<ValueId> inputs;
  RescaleChain chain;
  // The transpose between it and its reader, or empty.
  Permutation permutation;
  // As the reader sees the result.
  Shape shape;
  int axes_after_channel;

  bool Suits(const RescaleOp& rescale) const {
    const size_t rules = rescale.stage().rules().size();
    return rules == 1 || (rescale.axes_after() == axes_after_channel &&
                          std::cmp_equal(rules, shape[shape.size() - 1 - axes_after_channel]));
  }
};

// The product that makes `id`, for one reader alone.
std::optional<Product> FindProduct(const Editor& editor, ValueId id) {
  const Shape shape = editor.info(id).shape;
  Permutation permutation;
  if (const auto* transpose = OpOf<TransposeOp>(editor.Producer(id));
      transpose != nullptr && editor.SoleConsumer(id) != nullptr) {
    permutation = transpose->PermutationFor(shape.size());
    id = editor.Producer(id)->inputs[0];
  }
  const Node* node = editor.Producer(id);
  const auto* op = OpOf<IntegerProductOp>(node);
  if (op == nullptr || editor.SoleConsumer(id) == nullptr || ElementCount(shape) == 0) return {};
  // A product with a vector has no channel axis.
  if (editor.info(node->inputs[IntegerProductOp::kWeights]).rank() < 2) return {};

  Product product{op, node->inputs, {}, permutation, shape};
  product.inputs.resize(IntegerProductOp::kInputCount, kOmitted);
  const Epilogue& epilogue = op->epilogue();
  if (const auto* chain = dynamic_cast<const RescaleChain*>(epilogue.integer_stages.get())) {
    product.chain = *chain;
  } else if (epilogue.integer_stages != nullptr || epilogue.output.type != DataType::kInt32 ||
             epilogue.activation != Clamp() || epilogue.clamp != Clamp() ||
             std::ranges::any_of(std::span(product.inputs).subspan(IntegerProductOp::kInputScale),
                                 [](ValueId input) { return input != kOmitted; })) {
    return {};
  }
  const int64_t last = std::ssize(shape) - 1;
  const int64_t channel = op->conv() ? 1 : last;
  product.axes_after_channel =
      static_cast<int>(last - (permutation.empty() ? channel : Inverse(permutation)[channel]));
  return product;
}

// Folds a constant that varies only by channel into the offsets of `sum`.
bool AppendBias(Product& product, const RescaleStage& sum, const Tensor& bias) {
  const int64_t axis = std::ssize(bias.shape()) - 1 - product.axes_after_channel;
  if (bias.count() != 1 && (axis < 0 || bias.shape()[axis] != bias.count())) return false;
  const std::span<const int32_t> values = bias.values<int32_t>();
  std::vector<RescaleRule> rules(std::max(values.size(), sum.rules().size()));
  for (size_t channel = 0; channel < rules.size(); ++channel) {
    rules[channel] = sum.rule(channel);
    rules[channel].offset += values[values.size() == 1 ? 0 : channel];
  }
  cpu::AppendStage(product.chain.stages, RescaleStage(std::move(rules)));
  return true;
}

// Makes `residual` the product's residual operand, from before the rescaling done for this sum.
bool AppendResidual(Editor& editor, Product& product, const RescaleStage& sum, ValueId residual) {
  RescaleChain& chain = product.chain;
  if (chain.adding_stage >= 0 || editor.info(residual).shape != product.shape) return false;
  std::vector<const RescaleStage*> stages;
  while (true) {
    const Node* node = editor.Producer(residual);
    const auto* rescale = OpOf<RescaleOp>(node);
    if (rescale == nullptr || node->input(1) != kOmitted || !product.Suits(*rescale) ||
        editor.SoleConsumer(residual) == nullptr ||
        editor.info(node->inputs[0]).shape != product.shape) {
      break;
    }
    stages.insert(stages.begin(), &rescale->stage());
    residual = node->inputs[0];
  }
  for (const RescaleStage* stage : stages) cpu::AppendStage(chain.residual_stages, *stage);
  chain.residual_type = editor.info(residual).type;
  chain.adding_stage = static_cast<int>(chain.stages.size());
  chain.stages.push_back(sum);
  product.inputs[IntegerProductOp::kResidual] =
      product.permutation.empty()
          ? residual
          : editor.Add(std::make_shared<TransposeOp>(Inverse(product.permutation)), {residual});
  return true;
}

// Fuses `node` into the product behind its input number `side`, if there is one.
bool Fuse(Editor& editor, const Node& node, const RescaleOp& rescale, size_t side) {
  if (node.input(side) == kOmitted) return false;
  std::optional<Product> product = FindProduct(editor, node.inputs[side]);
  const TensorInfo output = editor.info(node.outputs[0]);
  if (!product || product->shape != output.shape || !product->Suits(rescale)) return false;

  if (const ValueId other = node.input(1 - side); other == kOmitted) {
    cpu::AppendStage(product->chain.stages, rescale.stage());
  } else {
    const std::optional<Tensor> bias = editor.constant(other);
    if (!(bias && AppendBias(*product, rescale.stage(), *bias)) &&
        !AppendResidual(editor, *product, rescale.stage(), other)) {
      return false;
    }
  }
  product->chain.output_type = output.type;
  const Epilogue epilogue{.residual = {.type = product->chain.residual_type},
                          .output = {.type = output.type},
                          .integer_stages = std::make_shared<RescaleChain>(product->chain)};
  OpPtr fused = product->op->WithEpilogue(epilogue);
  if (product->permutation.empty()) {
    return editor.Replace(node.outputs[0], std::move(fused), product->inputs);
  }
  const ValueId result = editor.Add(std::move(fused), product->inputs);
  // The product, and not the transpose that the layout pass absorbs, stands for the fused nodes.
  std::vector<std::string>& sources = editor.Producer(result)->sources;
  const ValueId transposed =
      editor.Add(std::make_shared<TransposeOp>(product->permutation), {result});
  editor.Replace(node.outputs[0], transposed);
  sources = editor.Producer(transposed)->sources;
  return true;
}

}  // namespace

void FuseRescales(Graph& graph) {
  Editor editor(graph);
  // Shapes have been checked by now, and the checks would hide the patterns.
  editor.ForEachNode([&](Node& node) {
    if (node.op->name() != "ShapeCheck") return;
    node.sources.clear();
    editor.Replace(node.outputs[0], ValueId{node.inputs[0]});
  });
  editor.ForEachNode([&](const Node& node) {
    const auto* rescale = OpOf<RescaleOp>(&node);
    if (rescale != nullptr && !Fuse(editor, node, *rescale, 0)) Fuse(editor, node, *rescale, 1);
  });
}

}  // namespace octavo
