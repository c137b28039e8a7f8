#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace octavo {

// Reads a settings file of up to 1 MiB, without any byte order mark and with \n ending each line.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

}  // namespace octavo
