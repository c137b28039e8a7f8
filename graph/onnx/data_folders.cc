#include "graph/onnx/data_folders.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"

namespace octavo::onnx_import {
namespace {

namespace fs = std::filesystem;

// The folder of the file, and then that of each link's target in turn.
std::vector<fs::path> FoldersOnTheWay(fs::path file) {
  // The kernel's own limit. It is reached only if the links change meanwhile.
  constexpr size_t kMaxLinks = 40;
  std::vector<fs::path> folders = {file.parent_path()};
  while (fs::is_symlink(file)) {
    if (folders.size() > kMaxLinks) {
      throw fs::filesystem_error("", make_error_code(std::errc::too_many_symbolic_link_levels));
    }
    file = file.parent_path() / fs::read_symlink(file);
    folders.push_back(file.parent_path());
  }
  return folders;
}

bool IsWithin(fs::path folder, const fs::path& ancestor) {
  for (; !fs::equivalent(folder, ancestor); folder /= "..") {
    // A folder that may not be searched ends the way up, as the root does.
    std::error_code error;
    if (fs::equivalent(folder, folder / "..", error) || error) return false;
  }
  return true;
}

bool IsShard(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.size() == 2 && std::ranges::all_of(name, absl::ascii_isxdigit);
}

// Large files are CACHE/blobs/<two hex digits>/<hash>, and the rest CACHE/<model>/blobs/<hash>.
bool ShareACache(const fs::path& data_folder, const fs::path& model_folder) {
  if (!IsShard(data_folder)) return false;
  const fs::path store = data_folder / "..";
  if (IsShard(model_folder)) return fs::equivalent(store, model_folder / "..");
  std::error_code absent;
  return model_folder.filename() == "blobs" &&
         fs::equivalent(store, model_folder / "../../blobs", absent);
}

}  // namespace

bool BelongsToModel(const fs::path& data, const fs::path& model) {
  const std::vector<fs::path> model_folders = FoldersOnTheWay(fs::absolute(model));
  const std::vector<fs::path> data_folders = FoldersOnTheWay(fs::absolute(data));
  const fs::path& home = data_folders.back();
  const auto is_home = [&](const fs::path& folder) { return fs::equivalent(folder, home); };
  if (std::ranges::any_of(model_folders, is_home) || IsWithin(home, model_folders.front())) {
    return true;
  }
  if (model_folders.size() == 1) return false;
  return IsWithin(home, model_folders.back()) ||
         (ShareACache(home, model_folders.back()) &&
          IsWithin(data_folders.front(), model_folders.front()));
}

}  // namespace octavo::onnx_import
