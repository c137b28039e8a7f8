// A model's float16 and bfloat16 values are float32 from the moment that they are read. Only its
// inputs, its outputs and the result of a Cast, which still rounds, pass through the narrow type.
#pragma once

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graph/ops/registry.h"

namespace octavo::onnx_import {

constexpr DataType Widened(DataType type) { return IsHalf(type) ? DataType::kFloat32 : type; }
Tensor Widened(Tensor tensor);

// The conversions in one graph.
class HalfFloats {
 public:
  explicit HalfFloats(Graph& graph) : graph_(graph) {}

  // `value` has `type`. Both do nothing unless that is a 16-bit float.
  ValueId Widen(ValueId value, DataType type, std::string_view source);
  // The reverse, which gives back the very value that was widened.
  ValueId Narrow(ValueId value, DataType type, std::string_view source);

  // As AddOperator, with float32 for each result that would be a 16-bit float.
  absl::StatusOr<std::vector<ValueId>> AddWidened(OperatorCall call);

 private:
  ValueId Convert(ValueId value, DataType type, std::string_view source);

  Graph& graph_;
  absl::flat_hash_map<std::pair<ValueId, DataType>, ValueId> narrow_values_;
};

}  // namespace octavo::onnx_import
