#include "graph/onnx/half_floats.h"

#include <optional>
#include <string>
#include <utility>

#include "graph/type_code.h"
#include "kernels/cpu/cast.h"

namespace octavo::onnx_import {
namespace {

std::optional<DataType> HalfTypeIn(const AttributeMap& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  const auto* code = found == attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
  if (code == nullptr) return std::nullopt;
  const DataType type = TypeFromCode(*code).value_or(DataType::kFloat32);
  return IsHalf(type) ? std::optional(type) : std::nullopt;
}

}  // namespace

Tensor Widened(Tensor tensor) {
  if (!IsHalf(tensor.type())) return tensor;
  Tensor wide = Tensor::Allocate({DataType::kFloat32, tensor.shape()});
  cpu::Cast(tensor.type(), tensor.data(), wide.type(), wide.mutable_data(), tensor.count());
  return wide;
}

ValueId HalfFloats::Convert(ValueId value, DataType type, std::string_view source) {
  return AddOperator(graph_, {.type = "Cast",
                              .inputs = {value},
                              .attributes = {{"to", TypeCode(type)}},
                              .source = std::string(source)})
      ->front();
}

ValueId HalfFloats::Widen(ValueId value, DataType type, std::string_view source) {
  if (!IsHalf(type)) return value;
  const ValueId wide = Convert(value, DataType::kFloat32, source);
  narrow_values_[{wide, type}] = value;
  return wide;
}

ValueId HalfFloats::Narrow(ValueId value, DataType type, std::string_view source) {
  if (!IsHalf(type)) return value;
  const auto found = narrow_values_.find(std::pair(value, type));
  return found != narrow_values_.end() ? found->second : Convert(value, type, source);
}

absl::StatusOr<std::vector<ValueId>> HalfFloats::AddWidened(OperatorCall call) {
  for (const char* name :
       {"dtype", "output_datatype", "output_dtype", "softmax_precision", "stash_type"}) {
    if (HalfTypeIn(call.attributes, name)) call.attributes[name] = TypeCode(DataType::kFloat32);
  }
  const std::optional<DataType> narrow = HalfTypeIn(call.attributes, "to");
  const std::string source = narrow ? call.source : "";
  ABSL_ASSIGN_OR_RETURN(std::vector<ValueId> results, AddOperator(graph_, std::move(call)));
  if (narrow && !results.empty()) results[0] = Widen(results[0], *narrow, source);
  return results;
}

}  // namespace octavo::onnx_import
