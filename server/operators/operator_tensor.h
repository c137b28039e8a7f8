// Tensors of the operator API, to and from the kernels' own.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kernels/tensor.h"
#include "octavo/v1/tensor.pb.h"
#include "server/transport/tensor_limits.h"

namespace octavo {

absl::StatusOr<DataType> DecodeType(v1::DataType type);

// Checks the tensor and borrows its bytes.
absl::StatusOr<Tensor> ViewTensor(const v1::Tensor& tensor, const TensorLimits& limits = {});

// The type must be one that the API has.
void EncodeTensor(const TensorInfo& info, std::string bytes, v1::Tensor& tensor);

}  // namespace octavo
