#include "server/http/http_server.h"

#include <httplib.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "kernels/errors.h"

namespace octavo {
namespace {

// Each open connection holds a thread, so silent ones are closed soon.
constexpr size_t kIdleThreads = 2;
constexpr size_t kMaxThreads = 256;
constexpr size_t kMaxWaitingConnections = 256;
constexpr time_t kSilenceSeconds = 2;
constexpr size_t kMaxBodyBytes = 4096;

std::unique_ptr<httplib::Server> NewServer(const Security& security) {
  if (!security.tls()) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>(httplib::SSLServer::PemMemory{
      security.certificate.data(), security.certificate.size(), security.private_key.data(),
      security.private_key.size(), security.client_ca.empty() ? nullptr : security.client_ca.data(),
      security.client_ca.size(), nullptr});
}

void SetError(httplib::Response& response, std::string_view message) {
  response.set_content(absl::StrCat(R"({"error":")", message, R"("})"), "application/json");
}

void AddRoutes(const std::vector<HttpRoute>& routes, const Security& security,
               httplib::Server& server) {
  using Handled = httplib::Server::HandlerResponse;
  for (const HttpRoute& route : routes) {
    server.Get(route.path, [get = route.get](const httplib::Request&, httplib::Response& response) {
      HttpReply reply = get();
      response.status = reply.status;
      response.set_content(std::move(reply.body), reply.content_type);
    });
  }
  server.set_pre_routing_handler(
      [routes, security](const httplib::Request& request, httplib::Response& response) {
        const auto route = std::ranges::find(routes, request.path, &HttpRoute::path);
        if ((route != routes.end() && route->open) ||
            security.Admits(request.get_header_value("Authorization"))) {
          return Handled::Unhandled;
        }
        response.status = httplib::Unauthorized_401;
        response.set_header("WWW-Authenticate", "Bearer");
        SetError(response, kTokenRefusal);
        return Handled::Handled;
      });
  server.set_error_handler([](const httplib::Request&, httplib::Response& response) {
    if (response.body.empty()) SetError(response, httplib::status_message(response.status));
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    Address address, const Security& security, const std::vector<HttpRoute>& routes) {
  std::unique_ptr<httplib::Server> server = NewServer(security);
  if (!server->is_valid()) {
    return Invalid(
        "the TLS key must be in PEM format, not encrypted, and the one that matches the "
        "certificate");
  }
  server->new_task_queue = [] {
    return new httplib::ThreadPool(kIdleThreads, kMaxThreads, kMaxWaitingConnections);
  };
  server->set_keep_alive_timeout(kSilenceSeconds);
  server->set_read_timeout(kSilenceSeconds);
  server->set_payload_max_length(kMaxBodyBytes);
  server->set_tcp_nodelay(true);
  // The default is SO_REUSEPORT, which would let a second server share the port.
  server->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  AddRoutes(routes, security, *server);

  const std::string requested = address.ToString();
  errno = 0;
  if (address.port == 0) {
    address.port = server->bind_to_any_port(address.host);
  } else if (!server->bind_to_port(address.host, address.port)) {
    address.port = -1;
  }
  if (address.port < 0) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", requested,
        errno == EADDRINUSE ? ": the port is in use" : ": the address is not available"));
  }
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(address), std::move(server)));
}

HttpServer::HttpServer(Address address, std::unique_ptr<httplib::Server> server)
    : address_(std::move(address)),
      server_(std::move(server)),
      listener_([this] { server_->listen_after_bind(); }) {
  server_->wait_until_ready();
}

HttpServer::~HttpServer() {
  server_->stop();
  listener_.join();
}

}  // namespace octavo
