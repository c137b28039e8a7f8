// Test models, written in ONNX's text syntax.
#pragma once

#include <onnx/onnx_pb.h>

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace octavo::testing {

// `graph` is such as "g (float[N] x) => (float[N] y) { y = Relu(x) }". CHECKs that it parses.
onnx::ModelProto ParseModel(std::string_view graph, int opset = 21);

absl::StatusOr<Graph> Import(const onnx::ModelProto& model);

// The first output.
absl::StatusOr<Tensor> RunImported(absl::StatusOr<Graph> graph,
                                   const std::vector<Tensor>& inputs = {});

}  // namespace octavo::testing
