#pragma once

#include <onnx/onnx_pb.h>

#include <vector>

#include "absl/status/statusor.h"

namespace octavo::onnx_import {

// The indices of the nodes that the outputs depend on, each after those that make its inputs and
// otherwise in the file's order. Refuses cycles, and names that two nodes write.
absl::StatusOr<std::vector<int>> OrderNodes(const onnx::GraphProto& graph);

}  // namespace octavo::onnx_import
