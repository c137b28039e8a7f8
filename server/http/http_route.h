// Requests, replies and routes, apart from the HTTP library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "server/core/call_account.h"

namespace octavo {

// Says where a body's JSON ends and its binary tensors begin.
inline constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// Decompressed, and split as it arrived, so that a lone binary tensor is aligned and needs no copy.
struct HttpBody {
  // Why it is not whole.
  absl::Status status;
  std::string json;
  std::string binary;
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  // They follow the body.
  std::vector<std::string> attachments;
  std::vector<std::pair<std::string, std::string>> headers;

  size_t bytes() const;
};

// A request that has arrived. It lasts until Respond, and any thread may use it.
class HttpRequest {
 public:
  virtual ~HttpRequest() = default;

  // The path's segment at the route's nth `*`, or nothing if it has fewer.
  virtual std::string Argument(size_t index) const = 0;
  // Empty if absent.
  virtual std::string_view Header(std::string_view name) const = 0;
  virtual HttpBody& body() = 0;
  // Has been charged for the body, and is kept until the reply is sent.
  virtual CallAccount& account() = 0;
  // Whether the client has closed the connection.
  virtual bool Abandoned() const = 0;

  // Does work on so many bytes: at once if they are few, or else on a thread that can be spared.
  virtual void Process(size_t bytes, absl::AnyInvocable<void()> work) = 0;
  virtual void Respond(HttpReply reply) = 0;
};

struct Job;

// A job that is cancelled if the client leaves, and is named by the request's headers.
std::unique_ptr<Job> NewJob(HttpRequest& http);
// Adds the Server-Timing of that job.
void RespondWithTimes(HttpRequest& http, HttpReply reply);

int HttpStatus(absl::StatusCode code);
// As a JSON string, shortened if it is long.
std::string QuoteMessage(const absl::Status& status);
// {"error": message, "code": its gRPC name}, under the HTTP status that stands for the code.
HttpReply ErrorReply(const absl::Status& status);

struct HttpRoute {
  enum class Kind : uint8_t {
    kQuick,
    // Answers without the token, past the limit of connections, and during shutdown.
    kHealthCheck,
    // May block, and waits for its like.
    kSlow,
  };

  // GET or POST, or empty for any.
  std::string method;
  // A `*` stands for one segment.
  std::string path;
  // Calls Respond once, then or later.
  std::function<void(HttpRequest&)> answer;
  Kind kind = Kind::kQuick;
};

// The decoded segments of a request's target, without its query.
std::vector<std::string> PathSegments(std::string_view target);

// Whether the segments suit a route's path. If so, `arguments` has those at its stars.
bool MatchPath(std::string_view path, std::span<const std::string> segments,
               std::vector<std::string>& arguments);

}  // namespace octavo
