// Along an axis of stride s, output s * j + p is the sum over t of input j - t times tap s * t + p.
// For each p that is a convolution with the taps in reverse.

#include "graph/passes/split_conv_transpose.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/ops/conv_transpose.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/registry.h"
#include "graph/ops/transpose.h"
#include "graph/passes/editor.h"

namespace octavo {
namespace {

// For the height and the width.
struct Phases {
  int64_t stride;
  Shape taps;
  // Outputs to drop at each end.
  Shape before;
  Shape after;
};

std::optional<Phases> FindPhases(const ConvTransposeOp& op, const Shape& weights) {
  const ConvAttributes& conv = op.attributes();
  const WindowAttributes& window = conv.window;
  const auto pair_of = [](const Shape& list, int64_t omitted) {
    return list.empty() ? Shape(2, omitted) : list;
  };
  const Shape strides = pair_of(window.strides, 1);
  const Shape extra = pair_of(op.output_padding(), 0);
  Phases phases{strides[0], {}, pair_of(window.pads_before, 0), pair_of(window.pads_after, 0)};
  if (weights.size() != 4 || ElementCount(weights) == 0 || conv.groups != 1 ||
      !op.output_shape().empty() || window.padding != Padding::kExplicit ||
      pair_of(window.dilations, 1) != Shape{1, 1} || strides != Shape(2, phases.stride) ||
      extra.size() != 2 || phases.before.size() != 2 || phases.after.size() != 2 ||
      (!conv.kernel_shape.empty() && conv.kernel_shape != Shape{weights[2], weights[3]})) {
    return std::nullopt;
  }
  for (size_t i = 0; i < 2; ++i) {
    const int64_t kernel = weights[2 + i];
    const auto is_within = [](int64_t value, int64_t end) { return value >= 0 && value < end; };
    if (!is_within(phases.stride - 1, kernel) || !is_within(extra[i], phases.stride) ||
        !is_within(phases.before[i], kernel) || !is_within(phases.after[i], kernel)) {
      return std::nullopt;
    }
    phases.taps.push_back(CeilDiv(kernel, phases.stride));
    phases.after[i] += phases.taps[i] * phases.stride - kernel - extra[i];
    if (phases.after[i] < 0) return std::nullopt;
  }
  return phases;
}

// `zero_points`, of which there may be none, fill in the taps past the end of the kernel.
Tensor PhaseWeights(const Tensor& weights, const Tensor& zero_points, const Phases& phases) {
  const Shape& shape = weights.shape();
  const int64_t stride = phases.stride;
  Tensor result = Tensor::Allocate(
      {weights.type(), {stride * stride * shape[1], shape[0], phases.taps[0], phases.taps[1]}});
  std::byte* next = result.mutable_data();
  for (int64_t channel = 0; channel < result.shape()[0]; ++channel) {
    const int64_t phase = channel / shape[1];
    const int64_t output = channel % shape[1];
    const std::byte zero =
        zero_points.count() == 0 ? std::byte{0} : zero_points.data()[output % zero_points.count()];
    for (int64_t input = 0; input < shape[0]; ++input) {
      const std::byte* taps = weights.data() + (input * shape[1] + output) * shape[2] * shape[3];
      for (int64_t y = (phases.taps[0] - 1) * stride + phase / stride; y >= 0; y -= stride) {
        for (int64_t x = (phases.taps[1] - 1) * stride + phase % stride; x >= 0; x -= stride) {
          *next++ = y < shape[2] && x < shape[3] ? taps[y * shape[3] + x] : zero;
        }
      }
    }
  }
  return result;
}

Tensor RepeatedForPhases(const Tensor& values, const Phases& phases) {
  if (values.count() == 1) return values;
  const int64_t times = phases.stride * phases.stride;
  Tensor result = Tensor::Allocate({values.type(), {times * values.count()}});
  for (int64_t i = 0; i < times; ++i) {
    std::copy_n(values.data(), values.bytes(), result.mutable_data() + i * values.bytes());
  }
  return result;
}

// Shapes are not known yet, so this edits the graph without an Editor.
class ConvTransposeSplitter {
 public:
  explicit ConvTransposeSplitter(Graph& graph)
      : graph_(graph), dequantizers_(graph.values.size()) {}

  void Run() {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (Node& node : nodes) {
      if (node.op->name() == "DequantizeLinear") dequantizers_[node.outputs[0]] = &node;
      if (const auto* op = dynamic_cast<const ConvTransposeOp*>(node.op.get())) Split(node, *op);
      graph_.nodes.push_back(node);
    }
    RemoveDeadCode(graph_);
  }

 private:
  // The bytes, scales and any zero points of constants that vary by output channel at most.
  std::optional<std::array<Tensor, 3>> QuantizedWeights(ValueId id) const {
    const Node* node = dequantizers_[id];
    if (node == nullptr) return std::nullopt;
    std::array<Tensor, 3> parts;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (node->input(i) == kOmitted) continue;
      if (graph_.constant(node->inputs[i]) == nullptr) return std::nullopt;
      parts[i] = *graph_.constant(node->inputs[i]);
    }
    const auto& [bytes, scales, zero_points] = parts;
    const QuantizeAttributes& attributes = static_cast<const DequantizeOp&>(*node->op).attributes();
    const bool is_per_output = attributes.axis == 1 && bytes.shape().size() == 4 &&
                               scales.shape() == Shape{bytes.shape()[1]};
    const bool has_fitting_zeros =
        node->input(2) == kOmitted ||
        (zero_points.type() == bytes.type() && zero_points.count() == scales.count());
    if (!IsEightBit(bytes.type()) || attributes.block_size != 0 || attributes.output_type ||
        (scales.count() != 1 && !is_per_output) || !has_fitting_zeros) {
      return std::nullopt;
    }
    return parts;
  }

  void Split(Node& node, const ConvTransposeOp& op) {
    const std::optional<std::array<Tensor, 3>> quantized = QuantizedWeights(node.inputs[1]);
    if (dequantizers_[node.inputs[0]] == nullptr || !quantized) return;
    const auto& [bytes, scales, zero_points] = *quantized;
    const std::optional<Phases> phases = FindPhases(op, bytes.shape());
    if (!phases) return;
    const auto add = [&](OpPtr step, std::vector<ValueId> inputs) {
      return graph_.AddNode(std::move(step), std::move(inputs), std::string(node.label())).front();
    };
    const auto list = [&](const Shape& values) {
      return graph_.AddConstant(Tensor::Vector(values));
    };

    const ValueId weights = add(
        std::make_shared<DequantizeOp>(QuantizeAttributes{.axis = 0}),
        {graph_.AddConstant(PhaseWeights(bytes, zero_points, *phases)),
         graph_.AddConstant(RepeatedForPhases(scales, *phases)),
         zero_points.count() == 0 ? kOmitted
                                  : graph_.AddConstant(RepeatedForPhases(zero_points, *phases))});
    const ValueId bias =
        node.input(2) == kOmitted
            ? kOmitted
            : add(MakeOp("Tile", 2), {node.inputs[2], list({phases->stride * phases->stride})});
    const Shape pads = {phases->taps[0] - 1, phases->taps[1] - 1};
    const ValueId stacked = add(std::make_shared<ConvOp>(ConvAttributes{
                                    .window = {.pads_before = pads, .pads_after = pads}}),
                                {node.inputs[0], weights, bias});
    const ValueId whole = AddOperator(graph_, {.type = "DepthToSpace",
                                               .inputs = {stacked},
                                               .attributes = {{"blocksize", phases->stride}},
                                               .source = std::string(node.label())})
                              ->front();
    if (phases->before == Shape{0, 0} && phases->after == Shape{0, 0}) {
      node.op = std::make_shared<TransposeOp>(IdentityPermutation(4));
      node.inputs = {whole};
      return;
    }
    Shape ends = phases->after;
    for (int64_t& end : ends) end = end == 0 ? std::numeric_limits<int64_t>::max() : -end;
    node.op = MakeOp("Slice", 4);
    node.inputs = {whole, list(phases->before), list(ends), list({2, 3})};
  }

  Graph& graph_;
  std::vector<const Node*> dequantizers_;
};

}  // namespace

void SplitConvTransposes(Graph& graph) { ConvTransposeSplitter(graph).Run(); }

}  // namespace octavo
