// Reads ONNX models into the IR.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace octavo {

// External data must lie in the file's folder. A failure lists every unsupported operator and
// attribute with its node.
absl::StatusOr<Graph> ImportOnnxFile(const std::filesystem::path& path);

struct ImportOptions {
  // Told of the model file and of its external data, perhaps more than once, before each is opened
  // and even if it is missing. If it fails, the file is not read and the import fails.
  std::function<absl::Status(const std::filesystem::path&)> before_reading;
  // An input that has an initializer is a constant, unless it is named here.
  std::set<std::string> optional_inputs;
};

struct ImportedModel {
  Graph graph;
  // The initializers of the optional inputs.
  std::map<std::string, Tensor> defaults;
};

// ImportOnnxFile with options.
absl::StatusOr<ImportedModel> ImportOnnxModel(const std::filesystem::path& path,
                                              const ImportOptions& options);

// ImportOnnxFile for a serialized model, which then cannot have external data.
absl::StatusOr<Graph> ImportOnnxBytes(std::string_view bytes);

}  // namespace octavo
