#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace octavo {

// Reads a settings file of up to 1 MiB, without any UTF-8 byte order mark.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

}  // namespace octavo
