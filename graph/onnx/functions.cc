#include "graph/onnx/functions.h"

#include "graph/onnx/problems.h"

namespace octavo::onnx_import {

std::string_view DomainName(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

Functions::Functions(onnx::ModelProto& model) {
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    const auto [entry, is_new] = functions_.try_emplace(
        {DomainName(function.domain()), function.name(), function.overload()}, &function);
    if (!is_new) entry->second = nullptr;
  }
}

absl::StatusOr<onnx::FunctionProto*> Functions::Find(const onnx::NodeProto& node) const {
  const auto found = functions_.find({DomainName(node.domain()), node.op_type(), node.overload()});
  if (found == functions_.end()) {
    if (node.overload().empty()) return static_cast<onnx::FunctionProto*>(nullptr);
    return Invalid(Label("function", node.op_type()), " has no ",
                   Label("overload", node.overload()));
  }
  if (found->second != nullptr) return found->second;
  return Invalid(Label("function", node.op_type()), " is defined twice");
}

absl::Status Functions::Spend(size_t nodes, size_t bytes) {
  nodes_ += nodes;
  bytes_ += bytes;
  if (nodes_ <= kMaxInlinedNodes && bytes_ <= kMaxInlinedBytes) return absl::OkStatus();
  return Unsupported("functions that expand to more than ", kMaxInlinedNodes, " nodes, or ",
                     kMaxInlinedBytes >> 20, " MiB of names and attributes, are not supported");
}

absl::Status CheckNotRecursive(const onnx::FunctionProto& function, const FunctionCall* caller) {
  for (; caller != nullptr; caller = caller->caller) {
    if (caller->function != &function) continue;
    return Invalid(Label("function", function.name()), " calls itself, which ONNX forbids");
  }
  return absl::OkStatus();
}

}  // namespace octavo::onnx_import
