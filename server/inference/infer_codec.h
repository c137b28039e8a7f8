// Turns a ModelInferRequest into tensors, and results into a ModelInferResponse. Nothing in a
// request is trusted, and nothing is allocated that is much larger than the request.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "inference/inference.pb.h"
#include "server/core/job.h"
#include "server/transport/tensor_limits.h"

namespace octavo {

// One tensor for each port, of the port's type. Those in raw form are views of the request.
absl::StatusOr<std::vector<Tensor>> DecodeInputs(const inference::ModelInferRequest& request,
                                                 std::span<const Port> ports,
                                                 const TensorLimits& limits);

// The index in `ports` of each output that the reply is to hold.
absl::StatusOr<std::vector<size_t>> SelectOutputs(const inference::ModelInferRequest& request,
                                                  std::span<const Port> ports);

// Sets the job's priority and tightens its deadline.
absl::Status DecodeParameters(const inference::ModelInferRequest& request, Job& job);

void EncodeOutputs(JobResult result, std::span<const Port> ports, std::span<const size_t> selected,
                   inference::ModelInferResponse& response);

}  // namespace octavo
