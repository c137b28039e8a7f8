// The server's log: one line on standard error for each event, made of named fields. Values are
// escaped, so that text from a request can never forge a line or a field. Thread-safe.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "server/core/observer.h"

namespace octavo {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };
enum class LogFormat : uint8_t { kText, kJson };

struct LogField {
  std::string_view name;
  std::variant<std::string_view, int64_t> value;
};

// Also takes over the messages of gRPC and Abseil. Call it once, before starting threads.
void ConfigureLog(LogLevel level, LogFormat format);

// Waits a moment for the line to be written, unless the log has stalled.
void Log(LogLevel level, std::string_view event, std::initializer_list<LogField> fields = {});

// It has no message, because one may quote an element of a tensor.
struct RequestRecord {
  std::string_view id;
  std::string_view trace_id;
  std::string_view target;
  absl::StatusCode code;
  // The kind of a failure, in a word or two.
  std::string_view reason;
  RequestTimes times;
};

// At the debug level, logs every request. Otherwise it logs failures as warnings, a few a second.
// Never waits.
void LogRequest(const RequestRecord& request);

// The trace id in a W3C traceparent header, or nothing if that is malformed.
std::string_view TraceIdOf(std::string_view traceparent);

// Both replace each byte that is not part of valid UTF-8.
std::string QuoteJson(std::string_view text);
std::string ToValidUtf8(std::string_view text);

}  // namespace octavo
