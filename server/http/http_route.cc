#include "server/http/http_route.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/core/job.h"
#include "server/core/log.h"

namespace octavo {
namespace {

// A message may quote a name from the request, of any length.
constexpr size_t kMaxMessageBytes = 6000;

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    std::string byte;
    const bool escaped = text[i] == '%' && absl::HexStringToBytes(text.substr(i + 1, 2), &byte);
    decoded += escaped && !byte.empty() ? byte[0] : text[i];
    i += escaped ? 2 * byte.size() : 0;
  }
  return decoded;
}

}  // namespace

size_t HttpReply::bytes() const {
  size_t total = body.size();
  for (const std::string& attachment : attachments) total += attachment.size();
  return total;
}

std::unique_ptr<Job> NewJob(HttpRequest& http) {
  auto job = std::make_unique<Job>();
  job->id = http.Header("X-Request-Id");
  job->trace_id = TraceIdOf(http.Header("traceparent"));
  job->account = &http.account();
  job->cancelled = [&http] { return http.Abandoned(); };
  return job;
}

void RespondWithTimes(HttpRequest& http, HttpReply reply) {
  reply.headers.emplace_back("Server-Timing", http.account().ServerTiming());
  http.Respond(std::move(reply));
}

int HttpStatus(absl::StatusCode code) {
  using enum absl::StatusCode;
  // clang-format off
  switch (code) {
    case kInvalidArgument: case kFailedPrecondition: case kOutOfRange: return 400;
    case kUnauthenticated: return 401;
    case kPermissionDenied: return 403;
    case kNotFound: return 404;
    case kResourceExhausted: return 429;
    case kCancelled: return 499;
    case kUnimplemented: return 501;
    case kUnavailable: return 503;
    case kDeadlineExceeded: return 504;
    default: return 500;
  }
  // clang-format on
}

std::string QuoteMessage(const absl::Status& status) {
  const std::string_view message = status.message();
  return QuoteJson(absl::StrCat(message.substr(0, kMaxMessageBytes),
                                message.size() > kMaxMessageBytes ? "..." : ""));
}

HttpReply ErrorReply(const absl::Status& status) {
  return {HttpStatus(status.code()),
          absl::StrCat(R"({"error":)", QuoteMessage(status), R"(,"code":")",
                       absl::StatusCodeToString(status.code()), R"("})")};
}

std::vector<std::string> PathSegments(std::string_view target) {
  std::vector<std::string> segments =
      absl::StrSplit(target.substr(0, target.find('?')), '/', absl::SkipEmpty());
  for (std::string& segment : segments) segment = PercentDecoded(segment);
  return segments;
}

bool MatchPath(std::string_view path, std::span<const std::string> segments,
               std::vector<std::string>& arguments) {
  arguments.clear();
  size_t next = 0;
  for (const std::string_view wanted : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (next == segments.size() || (wanted != "*" && wanted != segments[next])) return false;
    if (wanted == "*") arguments.push_back(segments[next]);
    ++next;
  }
  return next == segments.size();
}

}  // namespace octavo
