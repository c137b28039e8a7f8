#include "server/store/folder_store.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "graph/onnx/import.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/core/text_file.h"
#include "server/store/triton_config.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kConfigFile = "config.pbtxt";
// How far below a model file external data is watched. It also ends a loop of links.
constexpr int kMaxSubfolderDepth = 2;

bool IsFile(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

// Sorted, and without hidden names, such as the `..data` of a ConfigMap or rsync's partial files.
absl::StatusOr<std::vector<std::string>> ListFolder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list the folder");
  std::ranges::sort(names);
  return names;
}

struct Contents {
  std::string fingerprint;
  uint64_t bytes = 0;
};

void AddContents(const fs::path& folder, int depth, Contents& contents) {
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    struct stat file{};
    if (name == kConfigFile || stat((folder / name).c_str(), &file) != 0) continue;
    if (S_ISDIR(file.st_mode) && depth < kMaxSubfolderDepth) {
      AddContents(folder / name, depth + 1, contents);
    } else if (S_ISREG(file.st_mode)) {
      // Unlike the modification time, the change time cannot be set back by `cp -p`.
      absl::StrAppend(&contents.fingerprint, name, "/", file.st_ino, "/", file.st_size, "/",
                      file.st_ctim.tv_sec, ".", file.st_ctim.tv_nsec, "/");
      contents.bytes += file.st_size;
    }
  }
}

Contents ContentsBeside(const fs::path& model_file) {
  Contents contents{.fingerprint = model_file.string()};
  AddContents(model_file.parent_path(), 0, contents);
  return contents;
}

absl::StatusOr<std::map<int64_t, fs::path>> FindModelFiles(const fs::path& folder,
                                                           const ModelConfig& config) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  std::map<int64_t, fs::path> files;
  std::vector<fs::path> bare_files;
  for (const std::string& name : names) {
    if (name.ends_with(".onnx") && IsFile(folder / name)) bare_files.push_back(folder / name);
    int64_t version = 0;
    if (!absl::SimpleAtoi(name, &version) || version < 0 || absl::StrCat(version) != name) continue;
    fs::path file = folder / name / config.file_name;
    // Triton keeps a model that has external data in a folder named like the file.
    if (IsFolder(file)) file /= "model.onnx";
    if (IsFile(file)) files[version] = std::move(file);
  }
  // KServe downloads a model as one file, with no version folder.
  if (files.empty() && bare_files.size() == 1) files[1] = bare_files.front();
  return files;
}

class FolderStore final : public ModelStore {
 public:
  FolderStore(fs::path root, uint64_t max_model_bytes)
      : root_(std::move(root)), max_model_bytes_(max_model_bytes) {}

  absl::StatusOr<std::vector<std::string>> ListModels() override {
    absl::StatusOr<std::vector<std::string>> names = ListFolder(root_);
    ABSL_RETURN_IF_ERROR(
        WithContext(names.status(), absl::StrCat("model repository ", root_.string())));
    // Neither a request nor a metric label can hold a name that is not UTF-8.
    std::erase_if(*names, [&](const std::string& name) {
      return !IsFolder(root_ / name) || ToValidUtf8(name) != name;
    });
    return names;
  }

  absl::StatusOr<ModelConfig> ReadConfig(const std::string& model) override {
    const fs::path path = root_ / model / kConfigFile;
    if (!IsFile(path)) return ModelConfig();
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
    absl::StatusOr<ModelConfig> config = ParseTritonConfig(text);
    ABSL_RETURN_IF_ERROR(WithContext(config.status(), kConfigFile));
    return config;
  }

  absl::StatusOr<Fingerprints> ListVersions(const std::string& model,
                                            const ModelConfig& config) override {
    ABSL_ASSIGN_OR_RETURN(const auto files, FindModelFiles(root_ / model, config));
    Fingerprints fingerprints;
    for (const auto& [version, file] : files) {
      fingerprints[version] = ContentsBeside(file).fingerprint;
    }
    return fingerprints;
  }

  absl::StatusOr<Graph> ReadGraph(const std::string& model, int64_t version,
                                  const ModelConfig& config) override {
    ABSL_ASSIGN_OR_RETURN(const auto files, FindModelFiles(root_ / model, config));
    const auto file = files.find(version);
    if (file == files.end()) return absl::NotFoundError("its file is gone");
    if (const uint64_t bytes = ContentsBeside(file->second).bytes; bytes > max_model_bytes_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("its files have ", bytes, " bytes, above the limit of ", max_model_bytes_));
    }
    return ImportOnnxFile(file->second);
  }

 private:
  const fs::path root_;
  const uint64_t max_model_bytes_;
};

}  // namespace

std::unique_ptr<ModelStore> NewFolderStore(fs::path root, uint64_t max_model_bytes) {
  return std::make_unique<FolderStore>(std::move(root), max_model_bytes);
}

}  // namespace octavo
