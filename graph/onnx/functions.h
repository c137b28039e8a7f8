// The functions that a model defines, and the limits on inlining them.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graph/onnx/scope.h"

namespace octavo::onnx_import {

inline constexpr int kMaxCallDepth = 32;
// A few functions that each call the next twice describe billions of nodes.
inline constexpr size_t kMaxInlinedNodes = 200'000;
// Of names and attributes. Tensors are shared between calls, and do not count.
inline constexpr size_t kMaxInlinedBytes = size_t{64} << 20;

// Empty for the standard operators, whose domain has two spellings.
std::string_view DomainName(std::string_view domain);

class Functions {
 public:
  explicit Functions(onnx::ModelProto& model);

  // Null if the model defines none for this node.
  absl::StatusOr<onnx::FunctionProto*> Find(const onnx::NodeProto& node) const;

  // Counts what a call adds to the model. Once past a limit it always fails.
  absl::Status Spend(size_t nodes, size_t bytes);

 private:
  // By domain, name and overload. Null for one that is defined twice.
  absl::flat_hash_map<std::tuple<std::string_view, std::string_view, std::string_view>,
                      onnx::FunctionProto*>
      functions_;
  size_t nodes_ = 0;
  size_t bytes_ = 0;
};

// Refuses a call of `function` from within itself, however indirect.
absl::Status CheckNotRecursive(const onnx::FunctionProto& function, const FunctionCall* caller);

}  // namespace octavo::onnx_import
