#include "server/store/side_files.h"

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/errors.h"
#include "kernels/memory_budget.h"
#include "server/core/log.h"
#include "server/core/text_file.h"
#include "server/store/files.h"
#include "server/text/text_model.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// Other files give these names, and must not lead the server to read what is none of the model's.
absl::Status CheckStaysInside(const std::string& name) {
  const fs::path path = name;
  if (path.is_relative() && std::ranges::count(path, "..") == 0 && name.find('\0') == name.npos) {
    return absl::OkStatus();
  }
  return Invalid("'", name, "' is not a path inside the model's folder");
}

absl::StatusOr<std::optional<std::string>> ReadIfPresent(const fs::path& folder,
                                                         const std::string& name,
                                                         MemoryCharge& charge) {
  const FileState state = StateOf(folder / name);
  if (state.fingerprint.empty()) {
    ABSL_RETURN_IF_ERROR(CheckVisible(folder / name));
    return std::nullopt;
  }
  // The bytes, and the floats that they may become.
  ABSL_RETURN_IF_ERROR(charge.GrowTo(charge.bytes() + 3 * state.bytes));
  std::ifstream file(folder / name, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + name);
  std::string bytes(state.bytes, '\0');
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

}  // namespace

TextSide ReadTextSide(std::span<const fs::path> folders, const Graph& graph,
                      const ModelConfig& config, BeforeReading before_reading) {
  for (const fs::path& folder : folders) {
    ABSL_RETURN_IF_ERROR(before_reading(folder / kTokenizerFile));
    if (!IsFile(folder / kTokenizerFile)) continue;
    MemoryCharge charge(MemoryUse::kWeights);
    const auto read = [&](const std::string& name) -> absl::StatusOr<std::optional<std::string>> {
      ABSL_RETURN_IF_ERROR(CheckStaysInside(name));
      ABSL_RETURN_IF_ERROR(before_reading(folder / name));
      return ReadIfPresent(folder, name, charge);
    };
    return TextModel::Load(read, graph.inputs, graph.outputs, config.pooling);
  }
  return nullptr;
}

ClassLabels ReadLabelFile(const fs::path& folder, const std::string& name,
                          BeforeReading before_reading) {
  ABSL_RETURN_IF_ERROR(CheckStaysInside(name));
  ABSL_RETURN_IF_ERROR(before_reading(folder / name));
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(folder / name));
  std::vector<std::string> labels = absl::StrSplit(absl::StripSuffix(text, "\n"), '\n');
  for (size_t line = 0; line < labels.size(); ++line) {
    std::string& label = labels[line];
    if (ToValidUtf8(label) != label) return Invalid(name, ": line ", line + 1, " is not UTF-8");
    absl::StripAsciiWhitespace(&label);
  }
  return labels;
}

}  // namespace octavo
