#include "server/core/log.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "absl/log/globals.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/types/span.h"
#include "server/core/log_writer.h"

namespace octavo {
namespace {

constexpr std::array<std::string_view, 4> kLevelNames = {"debug", "info", "warning", "error"};
constexpr int kFailuresPerSecond = 20;
constexpr size_t kMaxIdBytes = 256;
constexpr absl::Duration kEventPatience = absl::Milliseconds(100);

LogLevel min_level = LogLevel::kError;
LogFormat line_format = LogFormat::kText;

bool IsPlain(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return absl::ascii_isgraph(c) && c != '"' && c != '=' && c != '\\';
  });
}

void Append(std::string& line, const LogField& field) {
  const bool json = line_format == LogFormat::kJson;
  if (json) {
    absl::StrAppend(&line, line.empty() ? "{\"" : ",\"", field.name, "\":");
  } else {
    absl::StrAppend(&line, line.empty() ? "" : " ", field.name, "=");
  }
  if (const auto* text = std::get_if<std::string_view>(&field.value)) {
    line += !json && IsPlain(*text) ? std::string(*text) : QuoteJson(*text);
  } else {
    absl::StrAppend(&line, std::get<int64_t>(field.value));
  }
}

void Emit(LogLevel level, std::string_view event, absl::Span<const LogField> fields,
          absl::Duration patience) {
  if (level < min_level) return;
  std::string line;
  Append(line,
         {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())});
  Append(line, {"level", kLevelNames[static_cast<size_t>(level)]});
  Append(line, {"event", event});
  for (const LogField& field : fields) Append(line, field);
  line += line_format == LogFormat::kJson ? "}\n" : "\n";
  WriteLogLine(line, patience);
}

class LibrarySink : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    LogLevel level = LogLevel::kError;
    if (entry.log_severity() == absl::LogSeverity::kInfo) level = LogLevel::kDebug;
    if (entry.log_severity() == absl::LogSeverity::kWarning) level = LogLevel::kWarning;
    Emit(level, "library", {{"source", entry.source_basename()}, {"message", entry.text_message()}},
         absl::ZeroDuration());
  }
};

// Keeps an overloaded server from spending its time on the log. Gives the number of failures left
// out since the last one logged, or nothing if this one is to be left out too.
std::optional<int64_t> AdmitFailure() {
  static constinit absl::Mutex mutex(absl::kConstInit);
  static Clock::time_point window_end;
  static int logged = 0;
  static int64_t skipped = 0;
  const absl::MutexLock lock(mutex);
  if (const Clock::time_point now = Clock::now(); now >= window_end) {
    window_end = now + std::chrono::seconds(1);
    logged = 0;
  }
  if (logged == kFailuresPerSecond) {
    ++skipped;
    return std::nullopt;
  }
  ++logged;
  return std::exchange(skipped, 0);
}

int64_t Microseconds(Clock::duration duration) { return duration / std::chrono::microseconds(1); }

}  // namespace

void ConfigureLog(LogLevel level, LogFormat format) {
  min_level = level;
  line_format = format;
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static auto* const sink = new LibrarySink;
  absl::AddLogSink(sink);
}

void Log(LogLevel level, std::string_view event, std::initializer_list<LogField> fields) {
  Emit(level, event, fields, kEventPatience);
}

void LogRequest(const RequestRecord& request) {
  const bool failed = request.code != absl::StatusCode::kOk;
  const LogLevel level = failed ? LogLevel::kWarning : LogLevel::kDebug;
  if (level < min_level) return;
  const std::optional<int64_t> skipped = min_level == LogLevel::kDebug ? 0 : AdmitFailure();
  if (!skipped) return;
  const std::string code = absl::StatusCodeToString(request.code);
  std::vector<LogField> fields = {{"id", request.id.substr(0, kMaxIdBytes)},
                                  {"target", request.target.substr(0, kMaxIdBytes)},
                                  {"code", code},
                                  {"total_us", Microseconds(request.times.total)},
                                  {"queue_us", Microseconds(request.times.queue)},
                                  {"compute_us", Microseconds(request.times.compute)},
                                  {"skipped", *skipped}};
  if (failed) fields.push_back({"reason", request.reason});
  if (!request.trace_id.empty()) fields.push_back({"trace_id", request.trace_id});
  Emit(level, "request", fields, absl::ZeroDuration());
}

std::string_view TraceIdOf(std::string_view traceparent) {
  // Two digits of version, the trace's 32, the parent's 16 and two of flags.
  if (traceparent.size() < 55 || traceparent[2] != '-' || traceparent[35] != '-') return {};
  const std::string_view id = traceparent.substr(3, 32);
  return std::ranges::all_of(id, absl::ascii_isxdigit) ? id : std::string_view();
}

std::string QuoteJson(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string ToValidUtf8(std::string_view text) {
  return nlohmann::json::parse(QuoteJson(text)).get<std::string>();
}

}  // namespace octavo
