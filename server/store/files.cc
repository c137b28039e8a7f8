#include "server/store/files.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace octavo {

bool IsFile(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error);
}

bool IsFolder(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

absl::Status CheckVisible(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (std::filesystem::status_known(status) || error == std::errc::too_many_symbolic_link_levels ||
      error == std::errc::filename_too_long) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(
      absl::StrCat("cannot examine ", path.filename().string(), ": ", error.message()));
}

absl::StatusOr<std::vector<std::string>> ListFolder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list the folder");
  std::ranges::sort(names);
  return names;
}

FileState StateOf(const std::filesystem::path& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  const auto changed =
      std::chrono::seconds(file.st_ctim.tv_sec) + std::chrono::nanoseconds(file.st_ctim.tv_nsec);
  return {absl::StrCat(path.filename().string(), "/", file.st_ino, "/", file.st_size, "/",
                       file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec, "/"),
          static_cast<uint64_t>(file.st_size), std::chrono::system_clock::time_point(changed)};
}

}  // namespace octavo
