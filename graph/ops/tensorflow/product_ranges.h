// Turns the min/max ranges of a fused TensorFlow product into operands of IntegerProductOp. It
// folds away when they are constant, and otherwise runs with each request.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "graph/op.h"

namespace octavo {

class ProductRangesOp final : public Op {
 public:
  enum Input : uint8_t {
    kInputMin,
    kInputMax,
    kWeightMin,  // one, or one per channel
    kWeightMax,
    kGivenBias,   // float32 or int32, one per channel
    kWeightSums,  // int32, one per channel; only for MIN_FIRST with a float32 bias
  };
  enum Output : uint8_t {
    kIntegerBias,
    kBias,       // in steps for an int32 result, and otherwise real
    kStep,       // the real value of one unit of the sum, per channel
    kResultMin,  // the range of an int32 result, shaped like the weights' range
    kResultMax,
    kOutputCount,
  };

  struct Attributes {
    DataType input_type = DataType::kUint8;
    bool min_first = false;
    bool int32_result = false;
    // What errors call the two ranges.
    std::string input_field;
    std::string weight_field;
  };

  explicit ProductRangesOp(Attributes attributes) : attributes_(std::move(attributes)) {}

  std::string_view name() const override { return "ProductRanges"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  Attributes attributes_;
};

}  // namespace octavo
