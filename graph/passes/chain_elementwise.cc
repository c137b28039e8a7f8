#include "graph/passes/chain_elementwise.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "graph/ops/elementwise_chain.h"
#include "graph/ops/registry.h"
#include "graph/passes/evaluate.h"
#include "graph/passes/quantized_value.h"

namespace octavo {
namespace {

using Source = ElementwiseChain::Source;

// Joining copies the members, and an InputSet tells apart only so many inputs.
constexpr size_t kMaxMembers = 24;
constexpr size_t kMaxInputs = 31;

const ElementwiseChainOp* AsChain(const Node& node) {
  return dynamic_cast<const ElementwiseChainOp*>(node.op.get());
}

bool CanJoin(const Editor& editor, const Node& node) {
  if (AsChain(node) != nullptr || FormatOf(editor, &node)) return true;
  const OpTraits traits = node.op->traits();
  if (!traits.elementwise || traits.constant_inputs != 0 || node.outputs.size() != 1) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kOmitted) continue;
    const TensorInfo input = editor.info(node.inputs[i]);
    if (input.type != DataType::kFloat32) return false;
    if (!Contains(traits.data_inputs, i) && input.count() != 1) return false;
  }
  return editor.info(node.outputs[0]).type == DataType::kFloat32;
}

ElementwiseChain ChainOf(const Editor& editor, const Node& node) {
  if (const ElementwiseChainOp* op = AsChain(node)) return op->chain();
  ElementwiseChain::Member member{.op = node.op, .type = editor.info(node.outputs[0]).type};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    member.sources.push_back({node.inputs[i] == kOmitted ? Source::kNone : Source::kInput, i});
  }
  return {{std::move(member)}, node.op->traits().data_inputs};
}

// The members of a producer and then those of its reader.
class JoinedChain {
 public:
  JoinedChain(const Editor& editor, const Node& producer, const Node& reader) {
    Append(producer, ChainOf(editor, producer), kOmitted);
    Append(reader, ChainOf(editor, reader), producer.outputs[0]);
  }

  const ElementwiseChain& chain() const { return chain_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }

 private:
  // `link` is the result of the members so far.
  void Append(const Node& node, ElementwiseChain part, ValueId link) {
    const size_t earlier = chain_.members.size();
    for (ElementwiseChain::Member& member : part.members) {
      for (Source& source : member.sources) {
        if (source.kind == Source::kMember) {
          source.index += earlier;
        } else if (source.kind == Source::kInput) {
          const ValueId id = node.inputs[source.index];
          const bool is_data = Contains(part.data_inputs, source.index);
          source = id == link && is_data ? Source{Source::kMember, earlier - 1}
                                         : Source{Source::kInput, FindInput(id, is_data)};
        }
      }
      chain_.members.push_back(std::move(member));
    }
  }

  size_t FindInput(ValueId id, bool is_data) {
    size_t i = 0;
    while (i < inputs_.size() && (inputs_[i] != id || Contains(chain_.data_inputs, i) != is_data))
      ++i;
    if (i == inputs_.size()) inputs_.push_back(id);
    if (is_data && i < kMaxInputs) chain_.data_inputs |= Inputs(i);
    return i;
  }

  ElementwiseChain chain_;
  std::vector<ValueId> inputs_;
};

// A Dequantize is cheaper to repeat for each reader than its result is to store.
bool MovesInto(const Editor& editor, const Node& producer, const Node& reader) {
  const ValueId link = producer.outputs[0];
  if (!CanJoin(editor, producer) ||
      editor.info(link).shape != editor.info(reader.outputs[0]).shape) {
    return false;
  }
  const std::vector<Node*> readers = editor.Consumers(link);
  return producer.op->name() == kDequantize ||
         (!editor.IsOutput(link) && std::ranges::count(readers, &reader) == std::ssize(readers));
}

// The joined node is visited next, and so takes in the other producers.
void JoinOneProducer(Editor& editor, const Node& node) {
  if (!CanJoin(editor, node)) return;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Node* producer = editor.Producer(node.inputs[i]);
    if (producer == nullptr || !Contains(node.op->traits().data_inputs, i) ||
        !MovesInto(editor, *producer, node)) {
      continue;
    }
    const JoinedChain joined(editor, *producer, node);
    if (joined.chain().members.size() <= kMaxMembers && joined.inputs().size() <= kMaxInputs &&
        editor.Replace(node.outputs[0], std::make_shared<ElementwiseChainOp>(joined.chain()),
                       joined.inputs())) {
      return;
    }
  }
}

// Its kernel needs whole rows of channels, but its arithmetic can join a chain.
void SpellOutBatchNormalization(Editor& editor, const Node& node) {
  enum : uint8_t { kData, kScale, kBias, kMean, kVariance };
  const size_t rank = editor.info(node.inputs[kData]).rank();
  const Node* reader = editor.SoleConsumer(node.outputs[0]);
  if (rank < 2 || reader == nullptr || !CanJoin(editor, *reader)) return;
  std::vector<Tensor> terms = {{}};
  for (const ValueId id : std::span(node.inputs).subspan(kScale)) {
    if (!editor.constant(id)) return;
    terms.push_back(*editor.constant(id));
  }
  // With no mean or bias, what it makes of 1 is its factor.
  const int64_t channels = terms[kScale].count();
  const Tensor ones = Tensor::Vector(std::vector<float>(channels, 1)).Reshaped({1, channels});
  const Tensor zeros = Tensor::Vector(std::vector<float>(channels, 0));
  Operands operands;
  for (const Tensor* term :
       std::array<const Tensor*, 5>{&ones, &terms[kScale], &zeros, &zeros, &terms[kVariance]}) {
    operands.push_back({term->info(), term, true});
  }
  const absl::StatusOr<std::vector<Tensor>> factor = Evaluate(*node.op, operands);
  if (!factor.ok()) return;

  Shape shape(rank - 1, 1);
  shape[0] = channels;
  ValueId result = node.inputs[kData];
  for (const auto& [type, term] :
       {std::pair("Sub", terms[kMean]), {"Mul", factor->front()}, {"Add", terms[kBias]}}) {
    result = editor.Add(MakeOp(type, 2), {result, editor.AddConstant(term.Reshaped(shape))});
  }
  editor.Replace(node.outputs[0], result);
}

}  // namespace

void ChainElementwise(Graph& graph) {
  Editor editor(graph);
  editor.ForEachNode([&](const Node& node) {
    if (node.op->name() == "BatchNormalization") return SpellOutBatchNormalization(editor, node);
    JoinOneProducer(editor, node);
  });
}

}  // namespace octavo
