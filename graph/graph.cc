#include "graph/graph.h"

#include <utility>

namespace octavo {

ValueId Graph::AddValue() {
  values.emplace_back();
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::AddInput(std::string name, DataType type, std::optional<Shape> shape) {
  inputs.push_back({std::move(name), type, std::move(shape), AddValue()});
  return inputs.back().value;
}

ValueId Graph::AddConstant(Tensor tensor) {
  const ValueId id = AddValue();
  values[id].info = tensor.info();
  values[id].constant = std::move(tensor);
  return id;
}

std::vector<ValueId> Graph::AddNode(OpPtr op, std::vector<ValueId> inputs, std::string source,
                                    size_t outputs) {
  Node node{.op = std::move(op), .inputs = std::move(inputs), .sources = {std::move(source)}};
  for (size_t i = 0; i < outputs; ++i) node.outputs.push_back(AddValue());
  nodes.push_back(std::move(node));
  return nodes.back().outputs;
}

const Tensor* Graph::constant(ValueId id) const {
  if (id == kOmitted) return nullptr;
  const std::optional<Tensor>& tensor = values[id].constant;
  return tensor ? &*tensor : nullptr;
}

Operands Graph::OperandsOf(const Node& node) const {
  Operands operands;
  operands.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) {
    if (id == kOmitted) {
      operands.push_back({{.shape = {0}}});
      continue;
    }
    const std::optional<Tensor>& bound = values[id].bound;
    const bool sees_bound = bound && Contains(node.op->traits().constant_inputs, operands.size());
    operands.push_back({info(id), sees_bound ? &*bound : constant(id), /*present=*/true});
  }
  return operands;
}

}  // namespace octavo
