// The one IR, which ONNX models and operator calls both become. A Graph is a plain value: copying
// it shares its operators and constants.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"
#include "kernels/tensor.h"

namespace octavo {

// An index into Graph::values.
using ValueId = int32_t;
inline constexpr ValueId kOmitted = -1;

struct Value {
  std::optional<Tensor> constant;
  // Filled in once the graph is specialized to one input signature.
  TensorInfo info;
  // The contents at that signature, if they follow from shapes and may differ at another. Only an
  // operator that needs them sees them.
  std::optional<Tensor> bound;
};

struct Node {
  OpPtr op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // What the user calls the nodes that this one stands for, such as "Conv 'stem'". Errors name the
  // first.
  std::vector<std::string> sources;
  // Why a pass left this node alone, for `octavo explain`.
  std::string note;
  // Set by the layout pass; see CompileArgs::order.
  Permutation order;
  // Equal, and not empty, for nodes whose ops could stand for one another.
  std::string form;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kOmitted; }
  std::string_view label() const { return sources.empty() ? op->name() : sources.front(); }
};

// A named input or output. An input's type and shape bind requests; an output's are only what the
// model declares, for metadata.
struct Port {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 is any size, and no shape at all is any rank.
  std::optional<Shape> shape;
  ValueId value = kOmitted;
};

struct Graph {
  std::vector<Value> values;
  // Each node comes after those that make its inputs.
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  ValueId AddValue();
  ValueId AddInput(std::string name, DataType type, std::optional<Shape> shape);
  // The tensor must own its bytes.
  ValueId AddConstant(Tensor tensor);
  // Appends a node and returns its outputs. The op's Infer must give at least that many; the
  // planner makes room for any further ones.
  std::vector<ValueId> AddNode(OpPtr op, std::vector<ValueId> inputs, std::string source,
                               size_t outputs = 1);

  // Null unless the value is a constant. Adding a value invalidates it.
  const Tensor* constant(ValueId id) const;
  const TensorInfo& info(ValueId id) const { return values[id].info; }
  Operands OperandsOf(const Node& node) const;
};

}  // namespace octavo
