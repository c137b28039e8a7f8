#include "server/remote/embed_command.h"

#include <cerrno>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/inference/json_elements.h"
#include "server/tools/npy.h"

namespace octavo {
namespace {

// Small enough for each call to end well within the timeout.
constexpr size_t kTextsPerCall = 128;
constexpr size_t kBytesPerCall = size_t{4} << 20;

// A blank line between texts is refused: skipping it would put the rows out of step with the lines.
absl::StatusOr<std::vector<std::string>> ReadTextLines(const std::filesystem::path& path) {
  const bool is_piped = path.empty() || path == "-";
  const std::string name = is_piped ? "standard input" : path.string();
  std::ifstream file;
  if (!is_piped) file.open(path, std::ios::binary);
  if (std::error_code error; !is_piped && (!file || is_directory(path, error))) {
    return absl::ErrnoToStatus(file ? EISDIR : errno, "cannot read " + name);
  }
  std::ostringstream bytes;
  bytes << (is_piped ? std::cin : file).rdbuf();
  if (bytes.view().find('\0') != std::string_view::npos) return Invalid(name, " is not UTF-8 text");
  const std::string text = absl::StrReplaceAll(absl::StripPrefix(bytes.view(), "\xEF\xBB\xBF"),
                                               {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  while (!lines.empty() && absl::StripAsciiWhitespace(lines.back()).empty()) lines.pop_back();
  if (lines.empty()) return Invalid(name, " has no texts");
  for (size_t i = 0; i < lines.size(); ++i) {
    if (absl::StripAsciiWhitespace(lines[i]).empty()) {
      return Invalid("line ", i + 1, ": it is blank; remove it, since each line gives one vector");
    }
    if (ToValidUtf8(lines[i]) != lines[i]) return Invalid("line ", i + 1, ": it is not UTF-8");
  }
  return lines;
}

// The server counts from the start of one call, and people from the first line.
absl::Status Renumbered(const absl::Status& status, size_t first, std::string_view unit) {
  std::string_view message = status.message();
  size_t index = 0;
  if (!absl::ConsumePrefix(&message, "text at index ") ||
      !absl::SimpleAtoi(message.substr(0, message.find(':')), &index)) {
    return status;
  }
  message.remove_prefix(std::min(message.find(':'), message.size()));
  return {status.code(), absl::StrCat(unit, " ", first + index + 1, message)};
}

std::string FormatVector(const std::vector<float>& vector) {
  std::string json;
  AppendJsonElements(DataType::kFloat32,
                     {reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float)},
                     json);
  return json;
}

absl::StatusOr<client::Embeddings> EmbedAll(EmbedCommand& command, std::string_view unit) {
  ABSL_ASSIGN_OR_RETURN(const RemoteServer server, RemoteServer::Connect(command.remote));
  client::Embeddings all;
  while (all.vectors.size() < command.texts.size()) {
    const size_t first = all.vectors.size();
    std::vector<std::string> texts;
    for (size_t i = first, bytes = 0;
         i < command.texts.size() && texts.size() < kTextsPerCall && bytes < kBytesPerCall; ++i) {
      bytes += texts.emplace_back(std::move(command.texts[i])).size();
    }
    const size_t count = texts.size();
    auto reply = server.Embed(command.model, std::move(texts), command.options);
    ABSL_RETURN_IF_ERROR(Renumbered(reply.status(), first, unit));
    if (reply->vectors.size() != count) return absl::InternalError("the reply lacks some vectors");
    // Vectors of two versions cannot be compared.
    command.options.version = reply->usage.version;
    all.usage.tokens += reply->usage.tokens;
    all.usage.truncated_texts += reply->usage.truncated_texts;
    std::ranges::move(reply->vectors, std::back_inserter(all.vectors));
  }
  return all;
}

absl::Status SaveVectors(const std::vector<std::vector<float>>& vectors,
                         const std::filesystem::path& path) {
  const size_t width = vectors.front().size();
  Tensor table =
      Tensor::Allocate({DataType::kFloat32, {std::ssize(vectors), static_cast<int64_t>(width)}});
  for (size_t row = 0; row < vectors.size(); ++row) {
    if (vectors[row].size() != width) return absl::InternalError("the vectors differ in length");
    std::ranges::copy(vectors[row], table.mutable_data<float>() + row * width);
  }
  return WriteNpy(path, table);
}

}  // namespace

absl::Status Embed(EmbedCommand command, std::ostream& out, std::ostream& notes) {
  const bool reads_lines = command.texts.empty();
  if (reads_lines) {
    ABSL_ASSIGN_OR_RETURN(command.texts, ReadTextLines(command.file));
  }
  ABSL_ASSIGN_OR_RETURN(const auto all, EmbedAll(command, reads_lines ? "line" : "text"));
  if (all.usage.truncated_texts > 0) {
    notes << "octavo: " << all.usage.truncated_texts << " of " << all.vectors.size()
          << " texts were cut to the model's limit\n";
  }
  if (!command.output.empty()) return SaveVectors(all.vectors, command.output);
  if (command.json) out << R"({"embeddings":[)";
  for (const std::vector<float>& vector : all.vectors) {
    out << (command.json && &vector != all.vectors.data() ? "," : "") << FormatVector(vector)
        << (command.json ? "" : "\n");
  }
  if (command.json) {
    out << R"(],"tokens":)" << all.usage.tokens << R"(,"truncated_texts":)"
        << all.usage.truncated_texts << "}\n";
  }
  if (out.flush()) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write to standard output");
}

}  // namespace octavo
