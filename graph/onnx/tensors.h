// Turns ONNX's tensors, attributes and declarations into Octavo's.
#pragma once

#include <onnx/onnx_pb.h>

#include "absl/status/statusor.h"
#include "graph/attributes.h"
#include "graph/graph.h"
#include "graph/onnx/external_data.h"

namespace octavo::onnx_import {

// Frees the proto's raw bytes, so that a model is never in memory twice.
absl::StatusOr<Tensor> TakeTensor(onnx::TensorProto& proto, ExternalData& external);

absl::StatusOr<AttributeValue> TakeAttribute(onnx::AttributeProto& proto, ExternalData& external);

// Leaves the port's value unset.
absl::StatusOr<Port> ReadPort(const onnx::ValueInfoProto& proto);

}  // namespace octavo::onnx_import
