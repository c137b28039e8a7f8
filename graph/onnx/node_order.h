#pragma once

#include <onnx/onnx_pb.h>

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo::onnx_import {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// The indices of the nodes that `outputs` depend on, each after those that make what it or its
// subgraphs read, and otherwise in the file's order. Refuses cycles, and names that two nodes
// write.
absl::StatusOr<std::vector<int>> OrderNodes(const Nodes& protos,
                                            std::span<const std::string_view> outputs);

}  // namespace octavo::onnx_import
