#include "server/store/folder_store.h"

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "graph/onnx/import.h"
#include "kernels/errors.h"
#include "kernels/memory_budget.h"
#include "server/core/log.h"
#include "server/core/text_file.h"
#include "server/store/files.h"
#include "server/store/hub_folder.h"
#include "server/store/model_folder.h"
#include "server/store/side_files.h"
#include "server/store/triton_config.h"
#include "server/store/watched_files.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// How far below a model file its folder is watched. It also ends a loop of links.
constexpr int kMaxSubfolderDepth = 2;

void AppendFolderState(const fs::path& folder, int depth, std::string& fingerprint) {
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    if (name == kConfigFile) continue;
    if (depth < kMaxSubfolderDepth && IsFolder(folder / name)) {
      AppendFolderState(folder / name, depth + 1, fingerprint);
    } else {
      fingerprint += StateOf(folder / name).fingerprint;
    }
  }
}

// Files from before the start have often just been copied for it, and need no long wait.
constexpr auto kLeastQuietTime = std::chrono::milliseconds(100);

// The files that a version's last load read or looked for, as they were just before.
struct FilesRead {
  WatchedFiles files;
  // Stands for their state. A load learns of new files and yet leaves this as it is, so that only a
  // change looks like one. 0 is before any look.
  uint64_t generation = 0;
};

class FolderStore final : public ModelStore {
 public:
  explicit FolderStore(FolderOptions options)
      : options_(std::move(options)), one_file_(options_.IsOneFile()) {}

  absl::StatusOr<std::vector<std::string>> ListModels() override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListTop());
    const absl::MutexLock lock(mutex_);
    if (const std::optional<fs::path> folder = options_.TextFolder()) return ListOnly(*folder);
    if (!one_file_ && !options_.model_name.empty() &&
        ToValidUtf8(options_.model_name) == options_.model_name && IsOneModel(paths)) {
      return ListOnly(options_.root);
    }
    folders_.clear();
    // What cannot be examined is taken to be still there.
    const auto is_onnx = [](const fs::path& path) {
      return path.extension() == ".onnx" && (IsFile(path) || !CheckVisible(path).ok());
    };
    const bool is_sole_model =
        std::ranges::count_if(paths, is_onnx) == 1 && std::ranges::none_of(paths, IsFolder);
    // Beside other models, a file in another format is taken for the source of one.
    const bool only_other_formats =
        std::ranges::none_of(paths, is_onnx) && std::ranges::none_of(paths, IsFolder);
    std::set<std::string> names;
    std::map<std::string, fs::path> lone_files;
    for (const fs::path& path : paths) {
      const bool lone =
          one_file_ || is_onnx(path) || (only_other_formats && !CheckModelFormat(path).ok());
      const std::string name = lone ? NameOfLoneFile(path, is_sole_model) : NameFolder(path, names);
      // Neither a request nor a metric label can hold a name that is not UTF-8.
      if (ToValidUtf8(name) != name) {
        if (one_file_) return Invalid("the model's name is not UTF-8; set --model-name");
      } else if (lone || IsFolder(path) || !CheckVisible(path).ok()) {
        names.insert(name);
        if (lone) lone_files.emplace(name, path);
      }
    }
    lone_files_ = std::move(lone_files);
    std::erase_if(files_read_, [&](const auto& entry) { return !names.contains(entry.first); });
    return std::vector(names.begin(), names.end());
  }

  absl::StatusOr<ModelConfig> ReadConfig(const std::string& model) override {
    const absl::MutexLock lock(mutex_);
    const fs::path path = FolderOf(model) / kConfigFile;
    ABSL_RETURN_IF_ERROR(CheckVisible(path));
    if (!IsFile(path)) return options_.defaults;
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
    absl::StatusOr<ModelConfig> config = ParseTritonConfig(text, model, options_.defaults);
    ABSL_RETURN_IF_ERROR(WithContext(config.status(), kConfigFile));
    return config;
  }

  absl::StatusOr<StoredVersions> ListVersions(const std::string& model,
                                              const ModelConfig& config) override {
    const absl::MutexLock lock(mutex_);
    ABSL_ASSIGN_OR_RETURN(const ModelFiles files, FindVersions(model, config));
    std::map<int64_t, FilesRead>& files_read = files_read_[model];
    std::erase_if(files_read, [&](const auto& entry) { return !files.contains(entry.first); });
    StoredVersions versions;
    for (const auto& [version, file] : files) {
      if (absl::Status found = file.ok() ? CheckVisible(*file) : file.status(); !found.ok()) {
        versions[version] = std::move(found);
        continue;
      }
      FilesRead& read = files_read[version];
      if (read.files.NoticeChanges() || read.generation == 0) read.generation = ++generations_;
      std::string fingerprint =
          absl::StrCat(read.generation, "/", config.quantize, "/", config.pooling, "/",
                       file->string(), "/", StateOf(*file).fingerprint);
      // A lone file shares its folder with unrelated ones.
      if (!IsLoneFile(model, *file)) AppendFolderState(file->parent_path(), 0, fingerprint);
      versions[version] = std::move(fingerprint);
    }
    return versions;
  }

  absl::StatusOr<StoredModel> ReadModel(const std::string& model, int64_t version,
                                        const ModelConfig& config, SizeHook on_size) override {
    ABSL_ASSIGN_OR_RETURN(const fs::path file, FindFile(model, version, config));
    WatchedFiles::Files read;
    uint64_t bytes = 0;
    MemoryCharge parsed(MemoryUse::kWeights);
    absl::Status refusal;
    const auto admit = [&](const fs::path& path) -> absl::Status {
      WatchedFiles::File& seen = read[path] = Look(model, version, path);
      bytes += seen.state.bytes;
      ABSL_RETURN_IF_ERROR(CheckModelBytes(bytes));
      const bool is_new = seen.state.changed > started_;
      ABSL_RETURN_IF_ERROR(
          CheckSettled(path, seen,
                       std::max<Clock::duration>(
                           kLeastQuietTime, is_new ? options_.quiet_time : Clock::duration())));
      on_size(bytes);
      if (path == file) ABSL_RETURN_IF_ERROR(parsed.GrowTo(bytes));
      seen.checksum = ChecksumOf(path);
      return absl::OkStatus();
    };
    ImportOptions options;
    options.before_reading = [&](const fs::path& path) {
      if (refusal.ok() && !read.contains(path)) refusal = admit(path);
      return refusal;
    };
    for (const TensorConfig& input : config.tensors.inputs) {
      if (input.optional) options.optional_inputs.insert(input.name);
    }
    absl::StatusOr<ImportedModel> imported = ImportOnnxModel(file, options);
    StoredModel stored;
    if (imported.ok()) {
      stored = {std::move(imported->graph), std::move(imported->defaults)};
      ReadSideFiles(model, file, config, options.before_reading, stored);
    }
    {
      const absl::MutexLock lock(mutex_);
      files_read_[model][version].files.Replace(std::move(read));
    }
    // The importer would repeat this for each tensor.
    ABSL_RETURN_IF_ERROR(refusal);
    ABSL_RETURN_IF_ERROR(imported.status());
    // These may pass, and so are worth another try.
    const absl::Status& text = stored.text.status();
    if (absl::IsResourceExhausted(text) || absl::IsUnavailable(text)) return text;
    return stored;
  }

 private:
  absl::StatusOr<std::vector<std::string>> ListOnly(const fs::path& folder)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ABSL_ASSIGN_OR_RETURN(const std::string name, options_.model_name.empty()
                                                      ? NameOfHubFolder(folder)
                                                      : options_.model_name);
    if (ToValidUtf8(name) != name)
      return Invalid("the model's name is not UTF-8; set --model-name");
    folders_ = {{name, folder}};
    lone_files_.clear();
    return std::vector{name};
  }

  // A model in the hub's cache has the hub's name, unless another has taken that.
  std::string NameFolder(const fs::path& path, const std::set<std::string>& taken)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::optional<fs::path> snapshot = CurrentSnapshot(path);
    if (!snapshot) return path.filename();
    std::string name = NameOfHubFolder(*snapshot).value_or(path.filename());
    if (taken.contains(name) || IsFolder(options_.root / name)) name = path.filename();
    folders_[name] = *snapshot;
    return name;
  }

  void ReadSideFiles(const std::string& model, const fs::path& file, const ModelConfig& config,
                     BeforeReading before_reading, StoredModel& stored) {
    absl::ReleasableMutexLock lock(mutex_);
    const fs::path folder = FolderOf(model);
    const bool is_lone = IsLoneFile(model, file);
    lock.Release();
    std::error_code error;
    const fs::path whole = is_lone ? fs::absolute(file, error) : file;
    fs::path top = is_lone ? whole.parent_path() : folder;
    if (is_lone && one_file_ && top.filename() == "onnx") top = top.parent_path();
    stored.text = ReadTextSide(TokenizerFolders(whole, top), stored.graph, config, before_reading);
    for (const TensorConfig& output : config.tensors.outputs) {
      if (output.label_file.empty()) continue;
      ClassLabels& labels = stored.labels[output.name];
      labels = ReadLabelFile(folder, output.label_file, before_reading);
      if (!labels.ok()) labels = WithContext(labels.status(), "config.pbtxt: label_filename");
    }
  }

  absl::StatusOr<fs::path> FindFile(const std::string& model, int64_t version,
                                    const ModelConfig& config) {
    const absl::MutexLock lock(mutex_);
    ABSL_ASSIGN_OR_RETURN(const ModelFiles files, FindVersions(model, config));
    const auto file = files.find(version);
    if (file == files.end() || !file->second.ok()) return absl::NotFoundError("its file is gone");
    return file->second;
  }

  WatchedFiles::File Look(const std::string& model, int64_t version, const fs::path& path) {
    const absl::MutexLock lock(mutex_);
    return files_read_[model][version].files.Look(path);
  }

  fs::path FolderOf(const std::string& model) const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    const auto found = folders_.find(model);
    return found == folders_.end() ? options_.root / model : found->second;
  }

  absl::Status CheckModelBytes(uint64_t bytes) const {
    if (bytes <= options_.max_model_bytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "its files have ", bytes, " bytes, above the limit of ", options_.max_model_bytes));
  }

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
    for (const std::string& name : *names) {
      // A volume has it at its top, for root's eyes only.
      if (name != "lost+found") paths.push_back(root / name);
    }
    return paths;
  }

  std::string NameOfLoneFile(const fs::path& path, bool is_sole_model) const {
    const bool renamed =
        !options_.model_name.empty() && (one_file_ || is_sole_model || path.stem() == "model");
    return renamed ? options_.model_name : path.stem().string();
  }

  bool IsLoneFile(const std::string& model, const fs::path& file) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    const auto lone = lone_files_.find(model);
    return lone != lone_files_.end() && lone->second == file;
  }

  // A folder that has something to serve hides a lone file of the same name.
  absl::StatusOr<ModelFiles> FindVersions(const std::string& model, const ModelConfig& config) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    absl::StatusOr<ModelFiles> files = FindModelFiles(FolderOf(model), config.file_name);
    const auto lone = lone_files_.find(model);
    const auto has_file = [](const auto& version) { return version.second.ok(); };
    if (lone == lone_files_.end() || (files.ok() && std::ranges::any_of(*files, has_file))) {
      return files;
    }
    const absl::Status format = CheckModelFormat(lone->second.filename());
    return format.ok() || one_file_ ? ModelFiles{{1, lone->second}} : ModelFiles{{1, format}};
  }

  const FolderOptions options_;
  const bool one_file_;
  const std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
  absl::Mutex mutex_;
  // Of the models that are not at ROOT/<model>.
  std::map<std::string, fs::path> folders_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, fs::path> lone_files_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::map<int64_t, FilesRead>> files_read_ ABSL_GUARDED_BY(mutex_);
  uint64_t generations_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

bool FolderOptions::IsOneFile() const {
  return IsFile(root) || (root.extension() == ".onnx" && !IsFolder(root));
}

std::optional<fs::path> FolderOptions::TextFolder() const {
  if (std::optional<fs::path> snapshot = CurrentSnapshot(root)) return snapshot;
  if (!IsHubFolder(root)) return std::nullopt;
  const auto is_other_model = [&](const std::string& name) {
    if (name == "onnx" || !IsFolder(root / name)) return name.ends_with(".onnx");
    return std::ranges::any_of(
        FindModelFiles(root / name, defaults.file_name).value_or(ModelFiles()),
        [](const auto& version) { return version.second.ok(); });
  };
  const auto names = ListFolder(root).value_or(std::vector<std::string>());
  return names_model || std::ranges::none_of(names, is_other_model) ? std::optional(root)
                                                                    : std::nullopt;
}

std::unique_ptr<ModelStore> NewFolderStore(FolderOptions options) {
  return std::make_unique<FolderStore>(std::move(options));
}

}  // namespace octavo
