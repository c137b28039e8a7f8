// Triton's `classification` parameter: an output comes as its highest scores, with their labels.
#pragma once

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "inference/inference.pb.h"
#include "server/core/call_account.h"
#include "server/core/signature.h"

namespace octavo {

// `selected` is from SelectOutputs, here and below.
absl::Status CheckClassification(const inference::ModelInferRequest& request,
                                 std::span<const ServedTensor> ports,
                                 std::span<const size_t> selected);

struct ClassificationOptions {
  // Whether each entry along the first axis is ranked apart.
  bool has_batch_axis = false;
  size_t max_bytes = 0;
  // May be null.
  CallAccount* account = nullptr;
};

// Rewrites each output that asks for it as BYTES, of "score:index" or "score:index:label".
absl::Status ApplyClassification(const inference::ModelInferRequest& request,
                                 std::span<const ServedTensor> ports,
                                 std::span<const size_t> selected,
                                 const ClassificationOptions& options,
                                 inference::ModelInferResponse& response);

}  // namespace octavo
