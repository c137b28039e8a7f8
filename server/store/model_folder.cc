#include "server/store/model_folder.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/errors.h"
#include "server/core/model_store.h"
#include "server/store/files.h"
#include "server/store/hub_folder.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

struct OtherFormat {
  // Endings, or whole names after a slash.
  std::string_view names;
  std::string_view kind;
  std::string_view next_step;
};

constexpr std::string_view kExportTheOriginal = "export the model that it was made from to ONNX";

constexpr auto kOtherFormats = std::to_array<OtherFormat>({
    {".tflite", "a TensorFlow Lite model", "convert it to ONNX with tf2onnx --tflite"},
    {"/saved_model.pb .savedmodel", "a TensorFlow SavedModel",
     "convert it to ONNX with tf2onnx --saved-model"},
    {".graphdef /model.pb", "a TensorFlow graph", "convert it to ONNX with tf2onnx --graphdef"},
    {".keras .h5", "a Keras model", "convert it to ONNX with tf2onnx --keras"},
    {".pt .pt2 .pth .ckpt", "a PyTorch model", "export it with torch.onnx.export"},
    {".safetensors /pytorch_model.bin", "a file of weights with no graph",
     "export the model to ONNX, as `optimum-cli export onnx` does"},
    {"/model.py", "a model for Triton's Python backend",
     "export its network to ONNX, and move the rest of its code to the client"},
    {".joblib /model.pkl", "a pickled model", "convert it to ONNX, as skl2onnx does"},
    {".plan .engine", "a TensorRT engine", kExportTheOriginal},
    {"/model.xml /openvino_model.xml", "an OpenVINO model", kExportTheOriginal},
    {".gguf", "a GGUF model", kExportTheOriginal},
    {".ort", "in onnxruntime's own format", "use the ONNX file that it was made from"},
    {".onnx.gz .onnx.zip .onnx.tar.gz", "an archive", "unpack it"},
});

std::optional<int64_t> VersionNamed(const std::string& name) {
  int64_t version = 0;
  const bool valid =
      absl::SimpleAtoi(name, &version) && version >= 0 && absl::StrCat(version) == name;
  return valid ? std::optional(version) : std::nullopt;
}

// Adds what lies in `folder / place`, by its path from `folder`. Every scan comes here for a folder
// that is no model at all, so the search is short.
void AddNearbyNames(const fs::path& folder, const fs::path& place, int depth,
                    std::vector<fs::path>& found) {
  constexpr size_t kMaxNames = 256;
  const auto names = ListFolder(folder / place).value_or(std::vector<std::string>());
  for (const std::string& name : names) {
    if (found.size() == kMaxNames) return;
    found.push_back(place / name);
    if (depth > 0 && IsFolder(folder / place / name)) {
      AddNearbyNames(folder, place / name, depth - 1, found);
    }
  }
}

// Fails if `place` holds something like a model. `wanted` is the file that would be served.
absl::Status CheckForStrayModels(const fs::path& folder, const fs::path& place,
                                 const fs::path& wanted) {
  std::vector<fs::path> names;
  AddNearbyNames(folder, place, 1, names);
  std::vector<std::string> strays;
  for (const fs::path& name : names) {
    if (!absl::EndsWithIgnoreCase(name.string(), ".onnx") || IsFolder(folder / name)) continue;
    if (!IsFile(folder / name)) {
      return Invalid(name.string(), " is no file that can be read; if it is a link, put its ",
                     "target in place");
    }
    strays.push_back(name.string());
  }
  if (!strays.empty()) {
    constexpr size_t kMaxListed = 5;
    const bool several = strays.size() > 1;
    strays.resize(std::min(strays.size(), kMaxListed));
    return Invalid("there is no ", wanted.string(), ", but there ", several ? "are " : "is ",
                   absl::StrJoin(strays, ", "), "; move ", several ? "one" : "it", " there",
                   place.empty() ? "" : ", or set default_model_filename in config.pbtxt");
  }
  for (const fs::path& name : names) ABSL_RETURN_IF_ERROR(CheckModelFormat(name));
  return absl::OkStatus();
}

absl::Status MissingModelFile(const fs::path& wanted) {
  return Invalid("there is no ", wanted.string(), "; put the ONNX file there");
}

}  // namespace

bool IsOneModel(std::span<const fs::path> contents) {
  const auto is_version = [](const fs::path& path) {
    return VersionNamed(path.filename()).has_value();
  };
  return std::ranges::any_of(contents, is_version) &&
         std::ranges::all_of(contents, [&](const fs::path& path) {
           return is_version(path) || (IsFile(path) && path.extension() != ".onnx");
         });
}

absl::Status CheckModelFormat(const fs::path& name) {
  const std::string path = "/" + name.string();
  for (const OtherFormat& format : kOtherFormats) {
    for (const std::string_view ending : absl::StrSplit(format.names, ' ')) {
      if (!absl::EndsWithIgnoreCase(path, ending)) continue;
      return Unsupported(name.string(), " is ", format.kind, "; ", format.next_step);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelFiles> FindModelFiles(const fs::path& folder, const std::string& file_name) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  ModelFiles files;
  std::vector<fs::path> bare_files;
  std::vector<int64_t> without_file;
  for (const std::string& name : names) {
    if (name.ends_with(".onnx") && (IsFile(folder / name) || !CheckVisible(folder / name).ok())) {
      bare_files.push_back(folder / name);
    }
    const std::optional<int64_t> version = VersionNamed(name);
    if (!version || (!IsFolder(folder / name) && CheckVisible(folder / name).ok())) continue;
    fs::path file = folder / name / file_name;
    // Triton keeps a model that has external data in a folder named like the file.
    if (IsFolder(file)) file /= "model.onnx";
    if (!IsFile(file) && (IsHubFolder(folder / name) || IsHubFolder(folder))) {
      file = FindHubFile(folder / name, file_name).value_or(file);
    }
    if (IsFile(file) || !CheckVisible(file).ok()) {
      files[*version] = std::move(file);
    } else {
      without_file.push_back(*version);
    }
  }
  if (files.empty() && IsHubFolder(folder)) {
    if (const auto file = FindHubFile(folder, file_name)) return ModelFiles{{1, *file}};
    const bool has_default = bare_files.size() == 1 && file_name == ModelConfig().file_name;
    if (without_file.empty() && !has_default) {
      return ModelFiles{{kNoVersion, ExplainMissingHubFile(folder, file_name)}};
    }
  }
  // KServe downloads a model as one file, with no version folder.
  if (files.empty() && bare_files.size() == 1) return ModelFiles{{1, bare_files.front()}};

  const bool serves = !files.empty();
  for (const int64_t version : without_file) {
    const fs::path place = absl::StrCat(version);
    absl::Status problem = ListFolder(folder / place).status();
    if (IsHubFolder(folder / place))
      problem.Update(ExplainMissingHubFile(folder / place, file_name));
    if (problem.ok()) problem = CheckForStrayModels(folder, place, place / file_name);
    // Beside versions that serve, one with no sign of a model is still being copied.
    if (!serves) problem.Update(MissingModelFile(place / file_name));
    if (!problem.ok()) files[version] = problem;
  }
  if (!files.empty()) return files;
  const fs::path wanted = fs::path("1") / file_name;
  absl::Status problem = CheckForStrayModels(folder, "", wanted);
  if (IsFile(folder / kConfigFile)) problem.Update(MissingModelFile(wanted));
  if (!problem.ok()) files[kNoVersion] = problem;
  return files;
}

}  // namespace octavo
