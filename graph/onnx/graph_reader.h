#pragma once

#include <onnx/onnx_pb.h>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/onnx/external_data.h"

namespace octavo::onnx_import {

// Lowers the nodes that the outputs depend on, and takes the tensors that they use out of `model`.
// Goes on after a problem, so that the error lists them all.
absl::StatusOr<Graph> TakeGraph(onnx::ModelProto& model, ExternalData external);

}  // namespace octavo::onnx_import
