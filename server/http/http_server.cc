#include "server/http/http_server.h"

#include <httplib.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <new>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "kernels/errors.h"
#include "server/http/connections.h"

namespace octavo {
namespace {

// Each open connection holds a thread, so silent ones are closed soon.
constexpr time_t kSilenceSeconds = 5;
// A refused body is read and dropped, since most clients look for the reply only after sending.
constexpr size_t kMaxDroppedBytes = size_t{4} << 30;
// A smaller reply is copied, to go out with its headers in one write.
constexpr size_t kMaxCopiedBytes = size_t{64} << 10;

class ConnectionQueue final : public httplib::TaskQueue {
 public:
  explicit ConnectionQueue(size_t limit) : connections_(limit) {}
  bool enqueue(std::function<void()> serve) override {
    return connections_.Start(std::move(serve));
  }
  void shutdown() override { connections_.JoinAll(); }

 private:
  Connections connections_;
};

std::unique_ptr<httplib::Server> NewServer(const Security& security) {
  if (!security.tls()) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>(httplib::SSLServer::PemMemory{
      security.certificate.data(), security.certificate.size(), security.private_key.data(),
      security.private_key.size(), security.client_ca.empty() ? nullptr : security.client_ca.data(),
      security.client_ca.size(), nullptr});
}

// Turns off what the library would do by itself, for which it has no settings: compress replies,
// which takes longer than most models; cut them into ranges; parse forms; and match paths.
void Simplify(httplib::Request& request) {
  request.headers.erase("Accept-Encoding");
  request.ranges.clear();
  request.headers.erase("Content-Type");
  request.path = "/";
  std::string encoding = absl::AsciiStrToLower(request.get_header_value("Content-Encoding"));
  request.headers.erase("Content-Encoding");
  if (!encoding.empty() && encoding != "identity") {
    request.headers.emplace("Content-Encoding", std::move(encoding));
  }
}

std::vector<std::string> PathSegments(std::string_view target) {
  std::vector<std::string> segments =
      absl::StrSplit(target.substr(0, target.find('?')), '/', absl::SkipEmpty());
  for (std::string& segment : segments) segment = httplib::decode_path_component(segment);
  return segments;
}

}  // namespace

// One request, from its headers until its reply is written or copied.
class HttpServer::Exchange final : public HttpRequest {
 public:
  Exchange(HttpServer& server, const httplib::Request& request,
           const httplib::ContentReader* reader)
      : server_(server), request_(request), reader_(reader) {
    ++server_.exchanges_;
  }
  ~Exchange() override {
    server_.bytes_in_transit_ -= received_;
    --server_.exchanges_;
  }

  std::string Argument(size_t index) const override {
    return index < arguments_.size() ? arguments_[index] : "";
  }
  std::string Header(const std::string& name) const override {
    return request_.get_header_value(name);
  }
  size_t ExpectedBytes() const override {
    return stated_bytes() > server_.limits_.max_message_bytes ? 0 : stated_bytes();
  }
  bool Abandoned() const override { return request_.is_connection_closed(); }

  absl::Status ReadBody(absl::FunctionRef<void(std::string_view)> receive) override {
    const std::string encoding = Header("Content-Encoding");
    if (!encoding.empty() && encoding != "gzip" && encoding != "deflate") {
      status_ = httplib::UnsupportedMediaType_415;
      return Unsupported("Content-Encoding is '", encoding, "' but must be gzip or deflate");
    }
    absl::Status status = CheckSize(stated_bytes());
    body_read_ = status.ok() && (*reader_)([&](const char* data, size_t size) {
                   status = Admit(size);
                   if (status.ok()) receive({data, size});
                   return status.ok();
                 });
    if (body_read_ || !status.ok()) return status;
    return Invalid("the body is incomplete", encoding.empty() ? "" : ", or not valid ", encoding);
  }

  HttpReply Answer() try {
    HttpReply reply = Route();
    if (status_ != 0) reply.status = status_;
    if (Connections::PastLimit() || server_.refusing_) {
      reply.headers.emplace_back("Connection", "close");
    } else if (body_read_ && reply.status >= httplib::BadRequest_400) {
      reply.headers.emplace_back("Keep-Alive", absl::StrCat("timeout=", kSilenceSeconds));
    }
    return reply;
  } catch (const std::bad_alloc&) {
    return ErrorReply(absl::ResourceExhaustedError("out of memory"));
  }

 private:
  size_t stated_bytes() const { return request_.get_header_value_u64("Content-Length"); }

  absl::Status CheckSize(size_t bytes) {
    const size_t limit = server_.limits_.max_message_bytes;
    if (bytes <= limit) return absl::OkStatus();
    status_ = httplib::PayloadTooLarge_413;
    return absl::ResourceExhaustedError(
        absl::StrCat("the body has at least ", bytes, " bytes, above the limit of ", limit));
  }

  absl::Status Admit(size_t bytes) {
    received_ += bytes;
    const size_t together = server_.bytes_in_transit_ += bytes;
    const size_t limit = server_.limits_.max_bytes_in_transit();
    if (together <= limit) return CheckSize(received_);
    return absl::ResourceExhaustedError(
        absl::StrCat("the bodies of all open requests are above the limit of ", limit, " bytes"));
  }

  HttpReply Route() {
    const std::vector<std::string> segments = PathSegments(request_.target);
    const auto route = std::ranges::find_if(server_.routes_, [&](const HttpRoute& each) {
      return MatchPath(each.path, segments, arguments_);
    });
    const bool found = route != server_.routes_.end();
    if (!found || !route->health_check) {
      if (const absl::Status status = CheckCaller(); !status.ok()) {
        HttpReply reply = ErrorReply(status);
        if (absl::IsUnauthenticated(status)) reply.headers = {{"WWW-Authenticate", "Bearer"}};
        return reply;
      }
    }
    if (!found) return ErrorReply(absl::NotFoundError("there is no route " + request_.target));
    if (!route->method.empty() &&
        route->method != (request_.method == "HEAD" ? "GET" : request_.method)) {
      status_ = httplib::MethodNotAllowed_405;
      HttpReply reply = ErrorReply(Unsupported("this route takes ", route->method));
      reply.headers = {{"Allow", route->method}};
      return reply;
    }
    return route->answer(*this);
  }

  absl::Status CheckCaller() const {
    if (!server_.security_.Admits(Header("Authorization"))) {
      return absl::UnauthenticatedError(kTokenRefusal);
    }
    if (server_.refusing_) return absl::UnavailableError("the server is shutting down");
    if (!Connections::PastLimit()) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "the port has its limit of ", server_.limits_.max_connections, " connections"));
  }

  HttpServer& server_;
  const httplib::Request& request_;
  const httplib::ContentReader* reader_;
  std::vector<std::string> arguments_;
  size_t received_ = 0;
  bool body_read_ = false;
  // Set where HTTP has a more exact status than the error's code gives.
  int status_ = 0;
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Address address,
                                                              const TransportLimits& limits,
                                                              const Security& security,
                                                              std::vector<HttpRoute> routes) {
  std::unique_ptr<HttpServer> result(
      new HttpServer(std::move(address), limits, security, std::move(routes)));
  httplib::Server& server = *result->server_;
  if (!server.is_valid()) {
    return Invalid(
        "the TLS key must be in PEM format, not encrypted, and the one that matches the "
        "certificate");
  }
  result->Configure();
  ABSL_RETURN_IF_ERROR(result->Bind());
  result->listener_ = std::async(std::launch::async, [&server] { server.listen_after_bind(); });
  server.wait_until_ready();
  return result;
}

HttpServer::HttpServer(Address address, const TransportLimits& limits, const Security& security,
                       std::vector<HttpRoute> routes)
    : address_(std::move(address)),
      limits_(limits),
      security_(security),
      routes_(std::move(routes)),
      server_(NewServer(security)) {}

HttpServer::~HttpServer() {
  Drain([] { return true; });
}

void HttpServer::Configure() {
  using httplib::Request;
  using httplib::Response;
  using Handled = httplib::Server::HandlerResponse;
  server_->new_task_queue = [this] { return new ConnectionQueue(limits_.max_connections); };
  server_->set_keep_alive_max_count(std::numeric_limits<int>::max());
  server_->set_keep_alive_timeout(kSilenceSeconds);
  server_->set_read_timeout(kSilenceSeconds);
  server_->set_write_timeout(kSilenceSeconds);
  server_->set_payload_max_length(kMaxDroppedBytes);
  server_->set_tcp_nodelay(true);
  // The default is SO_REUSEPORT, which would let a second server share the port.
  server_->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server_->set_pre_routing_handler([this](const Request& request, Response& response) {
    Simplify(const_cast<Request&>(request));
    if (request.method == "POST") return Handled::Unhandled;
    Serve(request, response, nullptr);
    return Handled::Handled;
  });
  server_->Post(
      "/", [this](const Request& request, Response& response,
                  const httplib::ContentReader& reader) { Serve(request, response, &reader); });
  server_->set_error_handler([](const Request&, Response& response) {
    if (!response.body.empty()) return;
    const HttpReply reply = ErrorReply(Invalid(httplib::status_message(response.status)));
    response.set_content(reply.body, reply.content_type);
  });
  // The library has clients reconnect after any error, which would add to an overload.
  server_->set_post_routing_handler([](const Request& request, Response& response) {
    if (response.status >= httplib::BadRequest_400 && response.has_header("Keep-Alive") &&
        request.version == "HTTP/1.1" && request.get_header_value("Connection") != "close") {
      response.headers.erase("Connection");
    }
  });
}

absl::Status HttpServer::Bind() {
  const std::string requested = address_.ToString();
  errno = 0;
  if (address_.port == 0) {
    address_.port = server_->bind_to_any_port(address_.host);
  } else if (!server_->bind_to_port(address_.host, address_.port)) {
    address_.port = -1;
  }
  if (address_.port >= 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", requested,
      errno == EADDRINUSE ? ": the port is in use" : ": the address is not available"));
}

void HttpServer::Serve(const httplib::Request& request, httplib::Response& response,
                       const httplib::ContentReader* reader) {
  const auto exchange = std::make_shared<Exchange>(*this, request, reader);
  HttpReply reply = exchange->Answer();
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  size_t bytes = reply.body.size();
  for (const std::string& attachment : reply.attachments) bytes += attachment.size();
  if (bytes <= kMaxCopiedBytes) {
    for (const std::string& attachment : reply.attachments) reply.body += attachment;
    return response.set_content(std::move(reply.body), reply.content_type);
  }
  reply.attachments.insert(reply.attachments.begin(), std::move(reply.body));
  // It holds the exchange open, because a stopped server calls no provider.
  auto provide = [exchange, parts = std::move(reply.attachments)](size_t, size_t,
                                                                  httplib::DataSink& sink) {
    return std::ranges::all_of(
        parts, [&](const std::string& part) { return sink.write(part.data(), part.size()); });
  };
  response.set_content_provider(bytes, reply.content_type, std::move(provide));
}

void HttpServer::Drain(absl::FunctionRef<bool()> idle) {
  if (!listener_.valid()) return;
  RefuseRequests();
  auto last_busy = std::chrono::steady_clock::now();
  bool stopped = false;
  do {
    const auto now = std::chrono::steady_clock::now();
    if (!idle()) last_busy = now;
    const bool overdue = now - last_busy > kDrainGrace;
    if ((exchanges_ == 0 || overdue) && !std::exchange(stopped, true)) server_->stop();
    if (overdue) CutConnections(address_.port);
  } while (listener_.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  listener_.get();
}

}  // namespace octavo
