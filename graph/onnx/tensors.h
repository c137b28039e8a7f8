// Turns ONNX's tensors, attributes and declarations into Octavo's.
#pragma once

#include <onnx/onnx_pb.h>

#include "absl/status/statusor.h"
#include "graph/attributes.h"
#include "graph/graph.h"
#include "graph/onnx/external_data.h"

namespace octavo::onnx_import {

bool HasFourBits(const onnx::TensorProto& proto);

// Frees the proto's values, so that a model is never in memory twice. An int4 or uint4 tensor
// becomes an int8 or uint8 one.
absl::StatusOr<Tensor> TakeTensor(onnx::TensorProto& proto, ExternalData& external);

// Of any kind but a tensor or a graph.
absl::StatusOr<AttributeValue> ReadAttribute(const onnx::AttributeProto& proto);

// Leaves the port's value unset.
absl::StatusOr<Port> ReadPort(const onnx::ValueInfoProto& proto);

}  // namespace octavo::onnx_import
