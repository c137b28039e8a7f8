// A port that serves routes over HTTP/1.1, with TLS, the token and the limits. A few threads serve
// all of its connections.
#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/http/http_route.h"
#include "server/transport/address.h"
#include "server/transport/lingering_close.h"
#include "server/transport/security.h"
#include "server/transport/transport_limits.h"

namespace octavo {

class HttpServer {
 public:
  struct Options {
    Address address;
    TransportLimits limits;
    // How many the port may keep busy.
    int cpus = 1;
  };

  // The first route that matches answers. `security` and `closer` must outlive the server.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Options& options,
                                                           const SecuritySource& security,
                                                           LingeringClose& closer,
                                                           std::vector<HttpRoute> routes);
  virtual ~HttpServer() = default;

  virtual const Address& address() const = 0;

  // From here on, only health checks are answered.
  virtual void RefuseRequests() = 0;
  // Finishes the requests being answered, and closes the port. Connections that stay busy long
  // after the work is `idle`, such as a slow upload, are cut.
  virtual void Drain(absl::FunctionRef<bool()> idle) = 0;
};

}  // namespace octavo
