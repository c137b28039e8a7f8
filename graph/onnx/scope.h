// What the names in a model stand for, in its graph, its subgraphs and its inlined functions.
#pragma once

#include <onnx/onnx_pb.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/graph.h"
#include "graph/onnx/half_floats.h"

namespace octavo::onnx_import {

// A graph being built: the model's, or a body of a node of `outer`.
class Draft {
 public:
  explicit Draft(Draft* outer = nullptr) : outer_(outer) {}
  Draft(const Draft&) = delete;

  Graph& graph() { return graph_; }
  HalfFloats& halves() { return halves_; }
  int depth() const { return outer_ == nullptr ? 0 : outer_->depth() + 1; }

  // This graph's value for one of `owner`, which is this draft or one around it. A constant is
  // shared, and anything else is captured by each graph on the way.
  ValueId Reach(Draft& owner, ValueId value, std::string_view name);

  // Gives each body of one node a further input for everything that any of them has captured, and
  // returns those values of the outer graph.
  static std::vector<ValueId> Close(std::span<Draft* const> bodies);

 private:
  Draft* outer_;
  Graph graph_;
  HalfFloats halves_{graph_};
  // By the outer graph's value.
  absl::flat_hash_map<ValueId, ValueId> inner_;
  // Their values are the outer graph's.
  std::vector<Port> captured_;
};

struct Scope;

// An attribute, and the scope that a graph in it reads from.
struct BoundAttribute {
  onnx::AttributeProto* proto;
  Scope* scope;
};

// One call of a function that the model defines.
struct FunctionCall {
  const onnx::FunctionProto* function;
  // The call in whose function this one is written, if any.
  const FunctionCall* caller;
  // Those given, and the function's defaults.
  absl::flat_hash_map<std::string_view, BoundAttribute> attributes;
};

// The keys point into the model.
struct Scope {
  Draft& draft;
  // Where a subgraph looks for the names that it lacks.
  Scope* outer = nullptr;
  const FunctionCall* call = nullptr;
  // " in Loop 'decode'", or empty in the model's own graph.
  std::string where;
  absl::flat_hash_map<std::string_view, ValueId> values;
  // Each joins `values` when it is first read.
  absl::flat_hash_map<std::string_view, onnx::TensorProto*> initializers;
};

}  // namespace octavo::onnx_import
