#include "server/store/hub_folder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/errors.h"
#include "server/core/text_file.h"
#include "server/store/files.h"
#include "server/text/text_files.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

bool IsCacheEntry(const fs::path& folder) {
  return folder.filename().string().starts_with("models--");
}

bool IsCommitHash(std::string_view name) {
  return name.size() == 40 && std::ranges::all_of(name, absl::ascii_isxdigit);
}

// So that "." and "model/" have names too.
fs::path WithFileName(const fs::path& folder) {
  std::error_code error;
  const fs::path path = fs::absolute(folder, error).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

std::string QuotedForShell(const fs::path& path) {
  std::string text = path.string();
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

}  // namespace

bool IsHubFolder(const fs::path& folder) {
  return IsFile(folder / kTokenizerFile) || IsFile(folder / "tokenizer_config.json");
}

std::optional<fs::path> CurrentSnapshot(const fs::path& folder) {
  fs::path entry = WithFileName(folder);
  if (entry.filename() == "snapshots") entry = entry.parent_path();
  if (!IsCacheEntry(entry)) return std::nullopt;
  const auto commits = ListFolder(entry / "snapshots").value_or(std::vector<std::string>());
  const std::string main = ReadTextFile(entry / "refs" / "main").value_or("");
  const auto current = std::ranges::find(commits, absl::StripAsciiWhitespace(main));
  if (current == commits.end() && commits.size() != 1) return std::nullopt;
  return entry / "snapshots" / (current == commits.end() ? commits.front() : *current);
}

absl::StatusOr<std::string> NameOfHubFolder(const fs::path& folder) {
  const fs::path path = WithFileName(folder);
  std::string name = path.filename();
  if (!name.empty() && !IsCommitHash(name)) return name;
  std::error_code error;
  const fs::path entry = fs::canonical(path, error).parent_path().parent_path();
  const std::string hub_name = entry.filename();
  if (IsCacheEntry(entry) && !hub_name.ends_with("--")) {
    return hub_name.substr(hub_name.rfind("--") + 2);
  }
  return Invalid(path.string(), " gives the model no name; set --model-name");
}

std::optional<fs::path> FindHubFile(const fs::path& folder, const std::string& file_name) {
  for (const fs::path& file : {folder / file_name, folder / "onnx" / file_name}) {
    if (IsFile(file) || !CheckVisible(file).ok()) return file;
  }
  return std::nullopt;
}

absl::Status ExplainMissingHubFile(const fs::path& folder, const std::string& file_name) {
  std::vector<std::string> others;
  for (const fs::path place : {"", "onnx"}) {
    for (const std::string& name :
         ListFolder(folder / place).value_or(std::vector<std::string>())) {
      if (name.ends_with(".onnx") && IsFile(folder / place / name)) others.push_back(place / name);
    }
  }
  if (!others.empty()) {
    return Invalid("there is no ", file_name, "; name another with --model-file, or with ",
                   "default_model_filename in config.pbtxt: ", absl::StrJoin(others, ", "));
  }
  const std::string config = ReadTextFile(folder / "config.json").value_or("");
  const bool classifies = config.find("ForSequenceClassification") != std::string::npos;
  return Invalid("there is no ONNX file; export one with: pip install 'optimum-onnx[onnxruntime]' ",
                 "&& optimum-cli export onnx --library transformers --task ",
                 classifies ? "text-classification" : "feature-extraction", " --model ",
                 QuotedForShell(folder), " ", QuotedForShell(folder / "onnx"));
}

std::vector<fs::path> TokenizerFolders(const fs::path& file, const fs::path& top) {
  std::vector<fs::path> folders = {top};
  for (const fs::path& part : file.lexically_relative(top).parent_path()) {
    folders.push_back(folders.back() / part);
  }
  std::ranges::reverse(folders);
  // An exporter copies the tokenizer into onnx/, but not the pooling.
  if (folders.size() > 1 && folders[0].filename() == "onnx") std::swap(folders[0], folders[1]);
  return folders;
}

}  // namespace octavo
