#include "graph/ops/expansion.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "graph/type_code.h"

namespace octavo {

std::vector<ValueId> Expansion::AddCall(OperatorCall call) {
  std::vector<ValueId> stand_ins(call.outputs);
  call.source = lowering_.call.source;
  absl::StatusOr<std::vector<ValueId>> results = AddOperator(lowering_.graph, std::move(call));
  if (results.ok()) return *std::move(results);
  // The caller's own AddOperator names the source again.
  const absl::Status& failure = results.status();
  status_.Update(
      {failure.code(), absl::StripPrefix(failure.message(), lowering_.call.source + ": ")});
  std::ranges::generate(stand_ins, [&] { return lowering_.graph.AddValue(); });
  return stand_ins;
}

ValueId Expansion::Add(std::string type, std::vector<ValueId> inputs, AttributeMap attributes) {
  return AddCall({std::move(type), std::move(inputs), std::move(attributes)}).front();
}

std::vector<ValueId> Expansion::Split(ValueId value, int64_t axis, size_t count) {
  return AddCall(
      {"Split", {value}, {{"axis", axis}, {"num_outputs", static_cast<int64_t>(count)}}, count});
}

ValueId Expansion::At(ValueId value, int64_t index) { return Add("Gather", {value, Int(index)}); }

ValueId Expansion::Stack(std::vector<ValueId> values, int64_t axis) {
  for (ValueId& value : values) value = Add("Unsqueeze", {value, Ints({axis})});
  return values.size() == 1 ? values.front() : Add("Concat", std::move(values), {{"axis", axis}});
}

ValueId Expansion::Int(int64_t value) { return lowering_.graph.AddConstant(Tensor::Scalar(value)); }

ValueId Expansion::Ints(const Shape& values) {
  return lowering_.graph.AddConstant(Tensor::Vector(values));
}

ValueId Expansion::Float(float value) { return lowering_.graph.AddConstant(Tensor::Scalar(value)); }

ValueId Expansion::Cast(ValueId value, DataType type) {
  return Add("Cast", {value}, {{"to", TypeCode(type)}});
}

ValueId Expansion::Reshape(ValueId value, const Shape& shape) {
  return Add("Reshape", {value, Ints(shape)});
}

ValueId Expansion::Transpose(ValueId value, Permutation permutation) {
  return Add("Transpose", {value}, {{"perm", std::move(permutation)}});
}

ValueId Expansion::Plus(ValueId value, ValueId addend) {
  return addend == kOmitted ? value : Add("Add", {value, addend});
}

ValueId Expansion::Times(ValueId value, float factor) {
  return factor == 1 ? value : Add("Mul", {value, Float(factor)});
}

absl::Status Expansion::Finish(std::vector<ValueId> results) {
  lowering_.results = std::move(results);
  return status_;
}

AttributeMap TakeUnreadAttributes(Lowering& lowering) {
  AttributeMap unread;
  for (const std::string& name : lowering.attributes.Unread()) {
    unread.emplace(name, lowering.call.attributes.at(name));
    lowering.attributes.Ignore(name);
  }
  return unread;
}

}  // namespace octavo
