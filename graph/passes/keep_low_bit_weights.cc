#include "graph/passes/keep_low_bit_weights.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/ops/gather.h"
#include "graph/ops/low_bit_gather.h"
#include "graph/ops/low_bit_product.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/transpose.h"
#include "graph/passes/branches.h"
#include "graph/passes/editor.h"
#include "graph/passes/fold_constants.h"

namespace octavo {
namespace {

// The constant inputs of a valid DequantizeLinear. The parameters have the rank of the codes.
struct CodedWeights {
  Tensor codes;
  Tensor scales;
  std::optional<Tensor> zeros;
  int axis = 0;
  int64_t block = 1;
  bool is_blocked = false;

  bool is_signed() const { return codes.type() == DataType::kInt8; }
  bool FitFourBits() const { return FitsFourBits(codes) && (!zeros || FitsFourBits(*zeros)); }
};

// Shapes are not known yet, so this edits the graph without an Editor.
class WeightKeeper {
 public:
  explicit WeightKeeper(Graph& graph)
      : graph_(graph),
        plan_time_(FindPlanTimeValues(graph)),
        producers_(graph.values.size()),
        may_be_quantized_(graph.values.size()) {}

  void Run() {
    for (Node& node : graph_.nodes) {
      if (node.op->name() == "MatMul" && node.inputs.size() == 2) KeepMatrix(node);
      if (const auto* gather = dynamic_cast<const GatherOp*>(node.op.get())) {
        KeepTable(node, gather->axis());
      }
      const OpTraits traits = node.op->traits();
      const bool moves = traits.view || traits.selects_elements || IsChoice(*node.op);
      const bool is_quantized = node.op->name() == "DequantizeLinear" ||
                                (moves && std::ranges::any_of(node.inputs, [&](ValueId id) {
                                   return id != kOmitted && may_be_quantized_[id];
                                 }));
      for (const ValueId id : node.outputs) {
        producers_[id] = &node;
        may_be_quantized_[id] = is_quantized;
      }
    }
    RemoveDeadCode(graph_);
  }

 private:
  struct Rewrite {
    OpPtr op;
    ValueId weights = kOmitted;
  };

  std::optional<CodedWeights> Read(ValueId id) const {
    const Node* node = producers_[id];
    const auto* op = node ? dynamic_cast<const DequantizeOp*>(node->op.get()) : nullptr;
    if (op == nullptr || plan_time_[id]) return std::nullopt;
    Operands inputs;
    for (const ValueId input : node->inputs) {
      const Tensor* constant = graph_.constant(input);
      if (input != kOmitted && constant == nullptr) return std::nullopt;
      inputs.push_back(constant ? Operand{constant->info(), constant, true} : Operand());
    }
    // What is wrong with the node is reported when it is planned.
    const absl::StatusOr<TensorInfos> result = op->Infer(inputs);
    if (!result.ok() || result->front().type != DataType::kFloat32 || !IsEightBit(inputs[0].type) ||
        inputs[1].type != DataType::kFloat32 || inputs[0].count() == 0) {
      return std::nullopt;
    }
    CodedWeights weights{*inputs[0].constant};
    Shape shape(inputs[0].rank(), 1);
    if (inputs[1].count() > 1) {
      weights.axis = *NormalizeAxis(*op->attributes().axis, shape.size());
      weights.is_blocked = op->attributes().block_size > 0;
      weights.block = std::max<int64_t>(op->attributes().block_size, 1);
      shape[weights.axis] = inputs[1].count();
      if (weights.is_blocked) shape = inputs[1].shape;
    }
    weights.scales = inputs[1].constant->Reshaped(shape);
    const auto is_set = [](uint8_t zero) { return zero != 0; };
    if (inputs[2].present && std::ranges::any_of(inputs[2].constant->values<uint8_t>(), is_set)) {
      weights.zeros = inputs[2].constant->Reshaped(shape);
    }
    return weights;
  }

  ValueId Add(Tensor tensor) {
    producers_.push_back(nullptr);
    may_be_quantized_.push_back(false);
    return graph_.AddConstant(std::move(tensor));
  }

  void KeepMatrix(Node& node) {
    ValueId id = node.inputs[1];
    const Node* producer = producers_[id];
    const auto* transpose =
        producer ? dynamic_cast<const TransposeOp*>(producer->op.get()) : nullptr;
    if (transpose != nullptr) {
      if (transpose->PermutationFor(2) != Permutation{1, 0}) return;
      id = producer->inputs[0];
    }
    const std::optional<CodedWeights> weights = Read(id);
    if (!weights || weights->codes.shape().size() != 2 ||
        (may_be_quantized_[node.inputs[0]] && !weights->is_blocked)) {
      return;
    }
    const int depth_axis = transpose != nullptr ? 1 : 0;
    const auto [entry, is_new] = matrices_.try_emplace({id, depth_axis});
    if (is_new) entry->second = PackMatrix(*weights, depth_axis);
    if (entry->second.op == nullptr) return;
    node.op = entry->second.op;
    node.inputs[1] = entry->second.weights;
  }

  Rewrite PackMatrix(const CodedWeights& weights, int depth_axis) {
    const Shape& shape = weights.codes.shape();
    const Shape& scales = weights.scales.shape();
    // How many neighbours along an axis share their parameters.
    const auto sharing = [&](int axis) {
      return scales[axis] == 1 ? shape[axis] : axis == weights.axis ? weights.block : 1;
    };
    const int column_axis = 1 - depth_axis;
    const int bits = weights.FitFourBits() ? 4 : 8;
    const low_bit::Codes codes{weights.codes.data<uint8_t>(), 8, bits, weights.is_signed()};
    const low_bit::Format format{.depth = shape[depth_axis],
                                 .columns = shape[column_axis],
                                 .block = sharing(depth_axis),
                                 .bits = bits,
                                 .has_zeros = weights.zeros.has_value(),
                                 .zero = static_cast<float>(codes.offset())};
    // With very short blocks or very few columns, the floats are smaller.
    if (ElementCount(format.packed_shape()) >= weights.codes.count()) return {};
    low_bit::Codes zeros = codes;
    if (weights.zeros) zeros.bytes = weights.zeros->data<uint8_t>();
    const Shape scale_steps = Strides(scales);
    const auto parameters = [&](int64_t block, int64_t column) {
      const int64_t index = block * scale_steps[depth_axis] +
                            column / sharing(column_axis) * scale_steps[column_axis];
      return low_bit::BlockParameters{weights.scales.data<float>()[index],
                                      format.has_zeros ? static_cast<float>(zeros[index]) : 0};
    };
    const Shape steps = Strides(shape);
    Tensor packed = Tensor::Allocate({DataType::kUint32, format.packed_shape()});
    low_bit::Pack(format, {codes, steps[depth_axis], steps[column_axis], parameters},
                  packed.mutable_data<uint32_t>());
    return {std::make_shared<LowBitProductOp>(format, low_bit::Arithmetic::kFloat),
            Add(std::move(packed))};
  }

  void KeepTable(Node& node, int64_t axis) {
    const ValueId id = node.inputs[0];
    const std::optional<CodedWeights> weights = Read(id);
    // With one scale, MoveQuantization gathers the bytes, and what follows may stay in integers.
    if (!weights || weights->scales.count() == 1) return;
    const auto [entry, is_new] = tables_.try_emplace(id, weights->codes);
    if (is_new && weights->codes.shape().back() % 2 == 0 && weights->FitFourBits()) {
      entry->second = PackFourBits(weights->codes);
    }
    node.op = MakeLowBitGather({.bits = entry->second.count() < weights->codes.count() ? 4 : 8,
                                .is_signed = weights->is_signed(),
                                .gather_axis = axis,
                                .block_axis = weights->axis,
                                .block = weights->block});
    node.inputs = {Add(entry->second), node.inputs[1], Add(weights->scales),
                   weights->zeros ? Add(*weights->zeros) : kOmitted};
  }

  Graph& graph_;
  const std::vector<bool> plan_time_;
  std::vector<const Node*> producers_;
  // Dequantized, or moved about since. FoldQuantization may find the integers behind such a value.
  std::vector<bool> may_be_quantized_;
  // By the dequantized value, since weights may have several readers.
  std::map<std::pair<ValueId, int>, Rewrite> matrices_;
  std::map<ValueId, Tensor> tables_;
};

}  // namespace

void KeepLowBitWeights(Graph& graph) { WeightKeeper(graph).Run(); }

}  // namespace octavo
