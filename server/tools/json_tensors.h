// Tensors in JSON files. Each takes the type of its port, and a file is one of:
//
//   [[1, 2], [3, 4]]                      one tensor, whose nesting is its shape
//   {"x": [[1, 2], [3, 4]]}               the same, by name
//   {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4]}]}
//
// The last is a REST v2 request, whose `data` may be flat or nested. In its place may stand the
// `contents` or `raw_input_contents` of a ModelInferRequest in protobuf's JSON.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace octavo {

struct PortTensor {
  size_t port = 0;
  Tensor tensor;
};

// `port`, if known, is the one that a bare list is for. `role` is "input", or "output" to read
// responses in place of requests. Errors name the file.
absl::StatusOr<std::vector<PortTensor>> ReadJsonTensors(const std::filesystem::path& path,
                                                        std::span<const Port> ports,
                                                        std::optional<size_t> port,
                                                        std::string_view role);

}  // namespace octavo
