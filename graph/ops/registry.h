// The table of operators that models may use, and how one of them enters a graph.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/attributes.h"
#include "graph/graph.h"

namespace octavo {

inline constexpr int kMinOpset = 10;
inline constexpr int kMaxOpset = 25;
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// One node as a model states it.
struct OperatorCall {
  std::string type;
  std::vector<ValueId> inputs;
  AttributeMap attributes;
  size_t outputs = 1;
  std::string domain;
  // Of the default domain.
  int opset = kMaxOpset;
  // See Node::sources. The type, if empty.
  std::string source;
  // The values that its subgraphs read from outside themselves.
  std::vector<ValueId> captured;
  // The inputs that the model stores as int4 or uint4. They arrive as int8 or uint8.
  InputSet four_bit_inputs = 0;
};

// Appends the nodes that compute `call` and returns its outputs. Errors name the source.
absl::StatusOr<std::vector<ValueId>> AddOperator(Graph& graph, OperatorCall call);

// The op behind a standard operator that lowers to one node, for passes. CHECKs that it does.
OpPtr MakeOp(std::string_view type, size_t inputs, AttributeMap attributes = {});

// What an operator's lowering function works with. It reads the attributes, rewrites older opsets
// into the latest form, and emits one node or several. Types and shapes are not known yet.
struct Lowering {
  Graph& graph;
  const OperatorCall& call;
  Attributes attributes;
  // The lowering function sets at least call.outputs of them.
  std::vector<ValueId> results;

  ValueId input(size_t index) const {
    return index < call.inputs.size() ? call.inputs[index] : kOmitted;
  }
  int opset() const { return call.opset; }

  // Makes `op` the node that gives the results, on the call's inputs or on others.
  absl::Status Emit(OpPtr op);
  absl::Status Emit(OpPtr op, std::vector<ValueId> inputs);
  // Makes a value that already exists the only result.
  absl::Status Return(ValueId value);

  // Intermediate values, from an op or from a standard operator at the latest opset.
  ValueId Add(OpPtr op, std::vector<ValueId> inputs);
  absl::StatusOr<ValueId> Add(std::string type, std::vector<ValueId> inputs,
                              AttributeMap attributes = {});
};

struct OperatorEntry {
  std::string_view domain;
  std::string_view type;
  // The first `min_inputs` may not be omitted.
  int min_inputs;
  int max_inputs;
  absl::Status (*lower)(Lowering&);
  // What is left out, for the manual.
  std::string_view limits;
};

std::span<const OperatorEntry> OperatorTable();

}  // namespace octavo
