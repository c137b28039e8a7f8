// Reads ONNX models into the IR.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace octavo {

// External data must lie in the file's folder. A failure lists every unsupported operator and
// attribute with its node.
absl::StatusOr<Graph> ImportOnnxFile(const std::filesystem::path& path);

// The same for a serialized model, which then cannot have external data.
absl::StatusOr<Graph> ImportOnnxBytes(std::string_view bytes);

}  // namespace octavo
