// Folders laid out as on the Hugging Face hub, or as in the cache that its client keeps.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo {

// Whether it has a tokenizer's files.
bool IsHubFolder(const std::filesystem::path& folder);

// For the cache's folder of a model, models--OWNER--NAME, or for its list of snapshots: the
// snapshot of the main branch, or else the only one.
std::optional<std::filesystem::path> CurrentSnapshot(const std::filesystem::path& folder);

// The folder's own name or, for a snapshot, the hub's without its owner. Never a commit hash.
absl::StatusOr<std::string> NameOfHubFolder(const std::filesystem::path& folder);

// `file_name` in the folder or in its onnx/, if it is there.
std::optional<std::filesystem::path> FindHubFile(const std::filesystem::path& folder,
                                                 const std::string& file_name);
// Why it is not there, and what to do.
absl::Status ExplainMissingHubFile(const std::filesystem::path& folder,
                                   const std::string& file_name);

// Where the tokenizer of a model file may be, the likeliest first. None is above `top`.
std::vector<std::filesystem::path> TokenizerFolders(const std::filesystem::path& file,
                                                    const std::filesystem::path& top);

}  // namespace octavo
