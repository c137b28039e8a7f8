// Turns a ModelInferRequest into tensors, and results into a ModelInferResponse. Nothing in a
// request is trusted, and nothing is allocated that is much larger than the request.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "server/core/job.h"
#include "server/core/signature.h"
#include "server/transport/tensor_limits.h"

namespace octavo {

using InferParameters = google::protobuf::Map<std::string, inference::InferParameter>;

// 0 if absent. Clients differ on which of the two integer fields they use.
absl::StatusOr<uint64_t> ReadCount(const InferParameters& parameters, std::string_view name);
// Fails for a parameter that changes what a tensor's bytes mean, and so cannot be ignored.
absl::Status RefuseExtensions(const InferParameters& parameters);
// Fails if some inputs are in raw form, but not all.
absl::Status CheckRawCount(const inference::ModelInferRequest& request);

// The program's inputs, in its order and shapes. Those in raw form are views of the request.
absl::StatusOr<std::vector<Tensor>> DecodeInputs(const inference::ModelInferRequest& request,
                                                 std::span<const ServedTensor> ports,
                                                 const TensorLimits& limits);

// The index in `ports` of each output that the reply is to hold.
absl::StatusOr<std::vector<size_t>> SelectOutputs(const inference::ModelInferRequest& request,
                                                  std::span<const ServedTensor> ports);

// Sets the job's priority and tightens its deadline.
absl::Status DecodeParameters(const inference::ModelInferRequest& request, Job& job);

// The status with which the job failed, in the words of the `timeout` parameter if that expired it.
absl::Status ExplainTimeout(const Job& job, const absl::Status& status);

absl::Status EncodeOutputs(JobResult result, std::span<const ServedTensor> ports,
                           std::span<const size_t> selected,
                           inference::ModelInferResponse& response);

}  // namespace octavo
