// Damages models the ways a faulty exporter or a bad disk might.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>

#include "absl/status/status.h"
#include "tests/support/random.h"

namespace octavo::testing {

// The serialized model after one to three changes to its nodes, attributes, tensors or bytes.
std::string Mutate(onnx::ModelProto model, Random& random);

// Imports, plans and runs a model on random inputs, under small memory limits.
absl::Status LoadAndRun(const std::string& bytes, Random& random);

}  // namespace octavo::testing
