// Reads the tensors that a model keeps in files beside it. A location is a path inside the model's
// folder, and data_folders.h says where links may lead from there.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/tensor.h"

namespace octavo::onnx_import {

struct ExternalRange {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  // The SHA-1 of the whole file, in hexadecimal, if it is given.
  std::string checksum;
};

class ExternalData {
 public:
  using FileCheck = std::function<absl::Status(const std::filesystem::path&)>;

  // With an empty path, every read fails. `before_reading` is as in ImportOptions.
  explicit ExternalData(std::filesystem::path model, FileCheck before_reading = nullptr)
      : model_(std::move(model)), before_reading_(std::move(before_reading)) {}

  // Copies the bytes, so that a later change to the file cannot reach a loaded model.
  absl::StatusOr<Tensor> Read(const ExternalRange& range, const TensorInfo& info);

 private:
  struct File {
    // By offset, type and element count, because tied weights may share their bytes.
    std::map<std::tuple<uint64_t, DataType, int64_t>, Tensor> tensors;
    uint64_t bytes_read = 0;
    std::optional<std::string> sha1;
  };

  absl::StatusOr<std::filesystem::path> Resolve(const std::string& location) const;
  absl::StatusOr<Tensor> ReadRange(const ExternalRange& range, const TensorInfo& info);

  std::filesystem::path model_;
  FileCheck before_reading_;
  // By device and inode, as one file may have many names.
  std::map<std::pair<uint64_t, uint64_t>, File> files_;
};

}  // namespace octavo::onnx_import
