#include "server/store/triton_config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_split.h"
#include "inference/model_config.pb.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

namespace io = google::protobuf::io;

constexpr uint64_t kMaxQueueDelayMicroseconds = 60'000'000;
constexpr int kMaxNesting = 32;

struct Diagnostics : io::ErrorCollector {
  void RecordError(int line, io::ColumnNumber, std::string_view message) override {
    status.Update(Invalid("line ", line + 1, ": ", message));
  }
  // An unknown field gives: Message type "T" has no field named "F".
  void RecordWarning(int, io::ColumnNumber, std::string_view message) override {
    const std::vector<std::string_view> parts = absl::StrSplit(message, '"');
    if (parts.size() != 5) return;
    // These are reported whole.
    if (parts[1] == "inference.ModelInput" || parts[1] == "inference.ModelOutput") return;
    unknown_fields.emplace(parts[3]);
  }

  absl::Status status;
  std::set<std::string> unknown_fields;
};

// The parser can skip an unknown list only after a colon, which `input [ {...} ]` leaves out.
std::string WithColonsBeforeLists(std::string_view text, Diagnostics& diagnostics) {
  io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  io::Tokenizer tokens(&stream, &diagnostics);
  tokens.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string result;
  int line = 0;
  while (tokens.Next()) {
    const io::Tokenizer::Token& token = tokens.current();
    result.append(token.line - line, '\n');
    line = token.line;
    const bool bare = token.text == "[" && tokens.previous().type == io::Tokenizer::TYPE_IDENTIFIER;
    absl::StrAppend(&result, bare ? ":" : " ", token.text);
  }
  return result;
}

absl::Status ReadVersionPolicy(const inference::ModelVersionPolicy& policy, ModelConfig& config) {
  if (policy.has_latest()) config.max_versions = policy.latest().num_versions();
  config.versions.assign(policy.specific().versions().begin(), policy.specific().versions().end());
  if (config.max_versions == 0 || (policy.has_specific() && config.versions.empty())) {
    return Invalid("version_policy must allow at least one version");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelConfig> ParseTritonConfig(std::string_view text) {
  Diagnostics diagnostics;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&diagnostics);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  inference::ModelConfig parsed;
  if (!parser.ParseFromString(WithColonsBeforeLists(text, diagnostics), &parsed)) {
    diagnostics.status.Update(Invalid("not in protobuf's text format"));
  }
  ABSL_RETURN_IF_ERROR(diagnostics.status);

  if (!parsed.input().empty()) diagnostics.unknown_fields.emplace("input");
  if (!parsed.output().empty()) diagnostics.unknown_fields.emplace("output");
  ModelConfig config;
  config.ignored.assign(diagnostics.unknown_fields.begin(), diagnostics.unknown_fields.end());
  ABSL_RETURN_IF_ERROR(ReadVersionPolicy(parsed.version_policy(), config));
  if (parsed.max_batch_size() < 0) {
    return Invalid("max_batch_size is ", parsed.max_batch_size(), " but must not be negative");
  }
  if (parsed.has_max_batch_size()) config.max_batch_size = parsed.max_batch_size();
  const uint64_t delay = parsed.dynamic_batching().max_queue_delay_microseconds();
  if (delay > kMaxQueueDelayMicroseconds) {
    return Invalid("max_queue_delay_microseconds is ", delay, ", above the limit of ",
                   kMaxQueueDelayMicroseconds);
  }
  config.queue_delay = std::chrono::microseconds(delay);
  const std::string& file_name = parsed.default_model_filename();
  if (file_name.find('/') != std::string::npos || file_name == "." || file_name == "..") {
    return Invalid("default_model_filename '", file_name, "' must be a name, not a path");
  }
  if (!file_name.empty()) config.file_name = file_name;
  return config;
}

}  // namespace octavo
