// Finds the versions in one model's folder, and explains those that hold nothing to serve.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace octavo {

inline constexpr std::string_view kConfigFile = "config.pbtxt";

// For each version its file, or else the cause and the next step. What is wrong with the folder as
// a whole is under kNoVersion.
using ModelFiles = std::map<int64_t, absl::StatusOr<std::filesystem::path>>;

// Gives nothing for a folder that does not look like a model, and fails if it cannot be listed.
absl::StatusOr<ModelFiles> FindModelFiles(const std::filesystem::path& folder,
                                          const std::string& file_name);

// Fails, with the next step, if the name is that of a model in another format than ONNX.
absl::Status CheckModelFormat(const std::filesystem::path& name);

// Whether a folder with these contents holds versions, and not models.
bool IsOneModel(std::span<const std::filesystem::path> contents);

}  // namespace octavo
