// A generated ONNX model, in a form that is quick to build, evaluate and print.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "kernels/tensor.h"

namespace octavo::testing {

// Names a value of a model.
using Id = int;
using Ids = std::vector<Id>;
inline constexpr Id kNone = -1;

struct ModelNode {
  // Of opset 21, or else of the com.microsoft domain.
  std::string type;
  Ids inputs;
  AttributeMap attributes;
  Ids outputs;
};

struct ModelPort {
  Id id;
  // A size of -1 is open.
  TensorInfo info;
};

struct Model {
  std::vector<ModelPort> inputs;
  std::map<Id, Tensor> constants;
  std::vector<ModelNode> nodes;
  std::vector<ModelPort> outputs;
};

// A tensor for each input.
using Request = std::vector<Tensor>;

// The bytes of a model file.
std::string Serialize(const Model& model);

// A line for each node, to go with a finding.
std::string Describe(const Model& model);
std::string Describe(const Request& request);

}  // namespace octavo::testing
