// Reads the tensors that a model keeps in files beside it.
//
// A file must lie under the model's folder once links are followed, or under the folder that the
// model file itself links into, as in a download cache that keeps every file in one store.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "kernels/tensor.h"

namespace octavo::onnx_import {

struct ExternalRange {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

class ExternalData {
 public:
  // With an empty path, every read fails.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  // Copies the bytes, so that a later change to the file cannot reach a loaded model.
  absl::StatusOr<Tensor> Read(const ExternalRange& range, const TensorInfo& info);

 private:
  struct File {
    // By offset, type and element count, because tied weights may share their bytes.
    std::map<std::tuple<uint64_t, DataType, int64_t>, Tensor> tensors;
    uint64_t bytes_read = 0;
  };

  absl::StatusOr<std::filesystem::path> Resolve(const std::string& location) const;
  absl::StatusOr<Tensor> ReadRange(const ExternalRange& range, const TensorInfo& info);

  std::filesystem::path model_;
  std::map<std::filesystem::path, File> files_;
};

}  // namespace octavo::onnx_import
