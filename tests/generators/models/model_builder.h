// Builds a model while evaluating it on two probes, requests that differ in every open size. So a
// generator knows the shape and range of each value, and cannot add a node that the probes would
// find invalid: Add throws NoResult instead. Whatever no output needs is dropped at the end.
#pragma once

#include <array>
#include <set>
#include <string>
#include <vector>

#include "tests/generators/choices.h"
#include "tests/generators/models/enclosure.h"
#include "tests/generators/models/model.h"

namespace octavo::testing {

// In the shape of an input, these stand for sizes that the inputs share and that may be open.
inline constexpr int64_t kBatch = -1;
inline constexpr int64_t kLength = -2;
inline constexpr int64_t kWidth = -3;
inline constexpr int64_t kPast = -4;

class ModelBuilder {
 public:
  // With `open`, most of the shared sizes are open. Without it none is.
  ModelBuilder(Choices& choices, bool open);

  Id Input(DataType type, const Shape& sizes, const Fill& fill);
  Id Constant(const Tensor& tensor);
  Id Real(float value) { return Constant(Tensor::Scalar(value)); }
  Id Int(int64_t value) { return Constant(Tensor::Scalar(value)); }
  Id List(const Shape& values) { return Constant(Tensor::Vector(values)); }
  // Returns the first output. Any others have the ids after it.
  Id Add(std::string type, Ids inputs, AttributeMap attributes = {});
  Id CastTo(Id x, DataType type);
  void Output(Id id) { outputs_.insert(id); }

  // On the first probe.
  const Shape& shape(Id id) const { return values_[0][id].shape; }
  int64_t rank(Id id) const { return std::ssize(shape(id)); }
  DataType type(Id id) const { return values_[0][id].type; }
  bool IsOpen(Id id, int64_t axis) const;
  // Throws if the size is open.
  int64_t FixedSize(Id id, int64_t axis) const;
  // As Input takes them. Throws if an open size is none of the shared ones.
  Shape SizesOf(Id id) const;
  bool SameShape(Id a, Id b) const;
  // Of the elements on both probes, and zero.
  Interval RangeOf(Id id) const;

  Model Finish();
  // For the finished model. One has a probe's shapes, and so is valid. The open sizes of the others
  // lean towards 0, 1, each other and the model's fixed sizes, and a few do not agree between
  // inputs.
  std::vector<Request> MakeRequests(int count);

 private:
  using Sizes = std::array<int64_t, 4>;
  struct InputRule {
    Id id;
    DataType type;
    Shape sizes;
    Fill fill;
  };

  Id Keep(Enclosure first, Enclosure second);
  bool IsOpen(int64_t size) const;
  int64_t AwkwardSize(const Sizes& sizes);
  Request MakeRequest(const Sizes& sizes, int64_t seed, bool agreeing);

  Choices& choices_;
  std::array<Sizes, 2> probes_ = {Sizes{2, 7, 6, 4}, Sizes{3, 10, 9, 5}};
  bool shares_constants_;
  Model model_;
  std::vector<InputRule> inputs_;
  std::set<Id> outputs_;
  std::array<std::vector<Enclosure>, 2> values_;
  Shape fixed_sizes_ = {2};
};

}  // namespace octavo::testing
