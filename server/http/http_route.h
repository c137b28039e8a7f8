// Requests, replies and routes, apart from the HTTP library.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace octavo {

class HttpRequest {
 public:
  virtual ~HttpRequest() = default;

  // The path's segment at the route's nth `*`, or nothing if it has fewer.
  virtual std::string Argument(size_t index) const = 0;
  // Empty if absent.
  virtual std::string Header(const std::string& name) const = 0;
  // The body's stated size, up to the limit. It is only a hint.
  virtual size_t ExpectedBytes() const = 0;
  // Gives the body of a POST piece by piece, decompressed and within the limits. Call it once.
  virtual absl::Status ReadBody(absl::FunctionRef<void(std::string_view)> receive) = 0;
  // Whether the client has closed the connection.
  virtual bool Abandoned() const = 0;
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  // They follow the body.
  std::vector<std::string> attachments;
  std::vector<std::pair<std::string, std::string>> headers;
};

// {"error": message, "code": its gRPC name}, under the HTTP status that stands for the code.
HttpReply ErrorReply(const absl::Status& status);

struct HttpRoute {
  // GET or POST, or empty for any.
  std::string method;
  // A `*` stands for one segment.
  std::string path;
  // Runs on the connection's own thread, so it may block.
  std::function<HttpReply(HttpRequest&)> answer;
  // A health check answers without the token, past the limit of connections, and during shutdown.
  bool health_check = false;
};

// Whether the segments suit a route's path. If so, `arguments` has those at its stars.
bool MatchPath(std::string_view path, std::span<const std::string> segments,
               std::vector<std::string>& arguments);

}  // namespace octavo
