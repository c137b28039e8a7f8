#include "graph/onnx/scope.h"

#include "absl/container/flat_hash_set.h"
#include "graph/onnx/problems.h"

namespace octavo::onnx_import {

ValueId Draft::Reach(Draft& owner, ValueId value, std::string_view name) {
  if (&owner == this || value == kOmitted) return value;
  const ValueId outer = outer_->Reach(owner, value, name);
  const auto [entry, is_new] = inner_.try_emplace(outer);
  if (!is_new) return entry->second;
  if (const Tensor* constant = outer_->graph_.constant(outer)) {
    return entry->second = graph_.AddConstant(*constant);
  }
  captured_.push_back({.name = Printable(name), .value = outer});
  return entry->second = graph_.AddValue();
}

std::vector<ValueId> Draft::Close(std::span<Draft* const> bodies) {
  std::vector<ValueId> captured;
  absl::flat_hash_set<ValueId> seen;
  for (const Draft* reader : bodies) {
    for (const Port& port : reader->captured_) {
      if (!seen.insert(port.value).second) continue;
      captured.push_back(port.value);
      for (Draft* body : bodies) {
        const auto inner = body->inner_.find(port.value);
        const ValueId value = inner != body->inner_.end() ? inner->second : body->graph_.AddValue();
        body->graph_.inputs.push_back({.name = port.name, .value = value});
      }
    }
  }
  return captured;
}

}  // namespace octavo::onnx_import
