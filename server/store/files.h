// Questions about the file system that throw nothing. Links are followed.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo {

bool IsFile(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);

// UNAVAILABLE if it cannot be told whether the path exists.
absl::Status CheckVisible(const std::filesystem::path& path);

// Sorted, and without hidden names, such as the `..data` of a ConfigMap or rsync's partial files.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::filesystem::path& folder);

struct FileState {
  // Its name, inode, size and modification time. Empty unless it is a regular file.
  std::string fingerprint;
  uint64_t bytes = 0;
  // Unlike the modification time, this cannot be set back by `cp -p`.
  std::chrono::system_clock::time_point changed;

  bool operator==(const FileState&) const = default;
};

FileState StateOf(const std::filesystem::path& path);

}  // namespace octavo
