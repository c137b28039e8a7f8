// Spells an operator out in others. It keeps the first failure until Finish, so that a lowering
// reads as its formula.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graph/ops/registry.h"

namespace octavo {

class Expansion {
 public:
  explicit Expansion(Lowering& lowering) : lowering_(lowering) {}

  // The outputs of an operator at the latest opset. A failure gives stand-ins.
  std::vector<ValueId> AddCall(OperatorCall call);
  // The first output of a standard one.
  ValueId Add(std::string type, std::vector<ValueId> inputs, AttributeMap attributes = {});

  // `count` equal parts along an axis.
  std::vector<ValueId> Split(ValueId value, int64_t axis, size_t count);
  // The slice at `index` of the first axis, without that axis.
  ValueId At(ValueId value, int64_t index);
  // Joins values along a new axis.
  ValueId Stack(std::vector<ValueId> values, int64_t axis);

  ValueId Int(int64_t value);
  ValueId Ints(const Shape& values);
  ValueId Float(float value);
  ValueId Cast(ValueId value, DataType type);
  ValueId Reshape(ValueId value, const Shape& shape);
  ValueId Transpose(ValueId value, Permutation permutation);
  // `value` itself if `addend` is omitted, or `factor` is 1.
  ValueId Plus(ValueId value, ValueId addend);
  ValueId Times(ValueId value, float factor);

  absl::Status Finish(std::vector<ValueId> results);

 private:
  Lowering& lowering_;
  absl::Status status_;
};

// The attributes that a lowering has not read, to hand on to the operator that it wraps.
AttributeMap TakeUnreadAttributes(Lowering& lowering);

}  // namespace octavo
