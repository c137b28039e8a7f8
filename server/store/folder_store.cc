#include "server/store/folder_store.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "graph/onnx/import.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/core/text_file.h"
#include "server/store/external_locations.h"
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

  void AddFile(const fs::path& path) {
    struct stat file{};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return;
    // Unlike the modification time, the change time cannot be set back by `cp -p`.
    absl::StrAppend(&fingerprint, path.filename().string(), "/", file.st_ino, "/", file.st_size,
                    "/", file.st_ctim.tv_sec, ".", file.st_ctim.tv_nsec, "/");
    bytes += file.st_size;
  }
};

void AddContents(const fs::path& folder, int depth, Contents& contents) {
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    if (name == kConfigFile) continue;
    if (depth < kMaxSubfolderDepth && IsFolder(folder / name)) {
      AddContents(folder / name, depth + 1, contents);
    } else {
      contents.AddFile(folder / name);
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

// A model that shares its folder with unrelated files, which neither reload it nor count as its
// own.
class LoneFile {
 public:
  explicit LoneFile(fs::path path) : path_(std::move(path)) {}

  const fs::path& path() const { return path_; }

  Contents ReadContents() {
    Contents contents;
    contents.AddFile(path_);
    if (std::exchange(scanned_, contents.fingerprint) != contents.fingerprint) {
      locations_ = ExternalLocations(path_);
    }
    for (const std::string& location : locations_) contents.AddFile(path_.parent_path() / location);
    return contents;
  }

 private:
  fs::path path_;
  // The state of the file when `locations_` was read from it.
  std::string scanned_;
  std::set<std::string> locations_;
};

class FolderStore final : public ModelStore {
 public:
  explicit FolderStore(FolderOptions options)
      : options_(std::move(options)), one_file_(options_.IsOneFile()) {}

  absl::StatusOr<std::vector<std::string>> ListModels() override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListTop());
    std::set<std::string> names;
    std::map<std::string, LoneFile> lone_files;
    for (const fs::path& path : paths) {
      const bool lone = one_file_ || (path.extension() == ".onnx" && IsFile(path));
      const std::string name = lone ? NameOfLoneFile(path) : path.filename().string();
      // Neither a request nor a metric label can hold a name that is not UTF-8.
      if (ToValidUtf8(name) != name) {
        if (one_file_) return Invalid("the model's name is not UTF-8; set --model-name");
      } else if (lone || IsFolder(path)) {
        names.insert(name);
        const auto known = lone_files_.find(name);
        const bool same = known != lone_files_.end() && known->second.path() == path;
        if (lone) lone_files.emplace(name, same ? known->second : LoneFile(path));
      }
    }
    lone_files_ = std::move(lone_files);
    return std::vector(names.begin(), names.end());
  }

  absl::StatusOr<ModelConfig> ReadConfig(const std::string& model) override {
    const fs::path path = options_.root / model / kConfigFile;
    if (!IsFile(path)) return ModelConfig();
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
    absl::StatusOr<ModelConfig> config = ParseTritonConfig(text);
    ABSL_RETURN_IF_ERROR(WithContext(config.status(), kConfigFile));
    return config;
  }

  absl::StatusOr<Fingerprints> ListVersions(const std::string& model,
                                            const ModelConfig& config) override {
    ABSL_ASSIGN_OR_RETURN(const auto files, FindVersions(model, config));
    Fingerprints fingerprints;
    for (const auto& [version, file] : files) {
      fingerprints[version] = ContentsOf(model, file).fingerprint;
    }
    return fingerprints;
  }

  absl::StatusOr<Graph> ReadGraph(const std::string& model, int64_t version,
                                  const ModelConfig& config) override {
    ABSL_ASSIGN_OR_RETURN(const auto files, FindVersions(model, config));
    const auto file = files.find(version);
    if (file == files.end()) return absl::NotFoundError("its file is gone");
    const uint64_t limit = options_.max_model_bytes;
    if (const uint64_t bytes = ContentsOf(model, file->second).bytes; bytes > limit) {
      return absl::ResourceExhaustedError(
          absl::StrCat("its files have ", bytes, " bytes, above the limit of ", limit));
    }
    return ImportOnnxFile(file->second);
  }

 private:
  absl::StatusOr<std::vector<fs::path>> ListTop() const {
    const fs::path& root = options_.root;
    if (one_file_) {
      std::error_code error;
      if (fs::is_regular_file(root, error)) return std::vector{root};
      return absl::ErrnoToStatus(error ? error.value() : EINVAL, "cannot read " + root.string());
    }
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(root);
    ABSL_RETURN_IF_ERROR(WithContext(names.status(), "model repository " + root.string()));
    std::vector<fs::path> paths;
    for (const std::string& name : *names) paths.push_back(root / name);
    return paths;
  }

  std::string NameOfLoneFile(const fs::path& path) const {
    const bool renamed = !options_.model_name.empty() && (one_file_ || path.stem() == "model");
    return renamed ? options_.model_name : path.stem().string();
  }

  // A folder that has versions hides a lone file of the same name.
  absl::StatusOr<std::map<int64_t, fs::path>> FindVersions(const std::string& model,
                                                           const ModelConfig& config) const {
    auto files = FindModelFiles(options_.root / model, config);
    const auto lone = lone_files_.find(model);
    if (lone == lone_files_.end() || (files.ok() && !files->empty())) return files;
    return std::map<int64_t, fs::path>{{1, lone->second.path()}};
  }

  Contents ContentsOf(const std::string& model, const fs::path& file) {
    const auto lone = lone_files_.find(model);
    const bool is_lone = lone != lone_files_.end() && lone->second.path() == file;
    return is_lone ? lone->second.ReadContents() : ContentsBeside(file);
  }

  const FolderOptions options_;
  const bool one_file_;
  std::map<std::string, LoneFile> lone_files_;
};

}  // namespace

bool FolderOptions::IsOneFile() const {
  return IsFile(root) || (root.extension() == ".onnx" && !IsFolder(root));
}

std::unique_ptr<ModelStore> NewFolderStore(FolderOptions options) {
  return std::make_unique<FolderStore>(std::move(options));
}

}  // namespace octavo
