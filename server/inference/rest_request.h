// Turns the bodies of REST requests into the protocol's messages. Nothing in them is trusted.
// Members that are null or unknown are ignored.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "inference/inference.pb.h"
#include "server/transport/tensor_limits.h"

namespace octavo {

// JSON with this much spare capacity is parsed where it lies.
inline constexpr size_t kJsonPadding = 64;

// About the most memory that decoding takes, with the text itself.
size_t DecodingBytes(std::string_view json);

// `binary` is what follows the JSON under the binary tensor extension. Every input ends up in
// raw_input_contents.
absl::Status DecodeRestRequest(std::string json, std::string binary, const TensorLimits& limits,
                               inference::ModelInferRequest& request);

// These take an empty body as an empty object.
absl::Status DecodeRestRequest(std::string json, inference::RepositoryIndexRequest& request);
absl::Status DecodeRestRequest(std::string json, inference::RepositoryModelLoadRequest& request);
absl::Status DecodeRestRequest(std::string json, inference::RepositoryModelUnloadRequest& request);

}  // namespace octavo
