// Evaluates generated models from ONNX's definitions, with none of the product's operators or
// kernels. Each function throws NoResult if there is none.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tests/generators/models/enclosure.h"
#include "tests/generators/models/model.h"

namespace octavo::testing {

// A node with the values of its inputs.
struct Operation {
  const ModelNode& node;
  // Null if omitted.
  std::vector<const Enclosure*> inputs;
  // Whether products of dequantized values must have exact sums.
  bool fused = false;

  bool has(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
  const Enclosure& operator[](size_t index) const { return *inputs[index]; }

  template <typename T>
  T Attribute(std::string_view name, T omitted) const {
    const auto found = node.attributes.find(name);
    return found == node.attributes.end() ? omitted : std::get<T>(found->second);
  }
  int64_t Int(std::string_view name, int64_t omitted) const { return Attribute(name, omitted); }
};

std::vector<Enclosure> Evaluate(const Operation& operation);

// reference_moves.cc: operators that make or move elements. Empty for any other.
std::optional<Enclosure> EvaluateMove(const Operation& operation);
Enclosure Transpose(const Enclosure& x, const Permutation& order);
Enclosure Concat(const std::vector<const Enclosure*>& parts, int64_t axis);

// reference_sums.cc: operators that combine many elements. Those with a window take its attributes
// from `operation`. With `exact` the operands are scaled integers, and are summed as such.
Enclosure Conv(const Operation& operation, const Enclosure& x, const Enclosure& weights,
               bool exact);
Enclosure MatMul(Enclosure a, Enclosure b, bool exact);
Enclosure MaxPool(const Operation& operation, const Enclosure& x);
Enclosure AveragePool(const Operation& operation, const Enclosure& x);
// These keep the axes, with size 1.
Enclosure ReduceSum(const Enclosure& x, const Shape& axes);
Enclosure ReduceMean(const Enclosure& x, const Shape& axes);
Enclosure ReduceMax(const Enclosure& x, const Shape& axes);
Enclosure Softmax(const Enclosure& x, int64_t axis);

}  // namespace octavo::testing
