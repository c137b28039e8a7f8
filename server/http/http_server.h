// A port that serves routes over HTTP/1.1, with TLS, the token and the limits on bodies.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/http/http_route.h"
#include "server/transport/address.h"
#include "server/transport/security.h"
#include "server/transport/transport_limits.h"

namespace httplib {
class ContentReader;
struct Request;
struct Response;
class Server;
}  // namespace httplib

namespace octavo {

class HttpServer {
 public:
  // The first route that matches answers.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Address address,
                                                           const TransportLimits& limits,
                                                           const Security& security,
                                                           std::vector<HttpRoute> routes);
  ~HttpServer();

  const Address& address() const { return address_; }

  // From here on, only health checks are answered.
  void RefuseRequests() { refusing_ = true; }
  // Finishes the requests being answered, and closes the port. Connections that stay busy long
  // after the work is `idle`, such as a slow upload, are cut.
  void Drain(absl::FunctionRef<bool()> idle);

 private:
  class Exchange;

  HttpServer(Address address, const TransportLimits& limits, const Security& security,
             std::vector<HttpRoute> routes);
  void Configure();
  absl::Status Bind();
  void Serve(const httplib::Request& request, httplib::Response& response,
             const httplib::ContentReader* reader);

  Address address_;
  const TransportLimits limits_;
  const Security security_;
  const std::vector<HttpRoute> routes_;
  std::atomic<bool> refusing_ = false;
  std::atomic<size_t> exchanges_ = 0;
  std::atomic<size_t> bytes_in_transit_ = 0;
  const std::unique_ptr<httplib::Server> server_;
  std::future<void> listener_;
};

}  // namespace octavo
