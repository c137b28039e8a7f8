// The gRPC port: the given services, with health checks and reflection.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/api/address.h"
#include "server/api/security.h"
#include "server/core/observer.h"

namespace octavo {

struct GrpcOptions {
  size_t max_message_bytes = size_t{256} << 20;
  int max_connections = 4096;
  // After this long a client is asked to reconnect, and so may find a new replica. 0 is never.
  Clock::duration max_connection_age{};
};

struct GrpcService {
  // In full, as health checks give it.
  std::string name;
  std::unique_ptr<grpc::Service> service;
};

class GrpcServer {
 public:
  // Starts as not serving. `security` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Address address,
                                                           const GrpcOptions& options,
                                                           const Security& security,
                                                           std::vector<GrpcService> services);
  ~GrpcServer();

  const Address& address() const { return address_; }

  // What health checks report.
  void SetServing(bool serving);

  // Refuses new calls and waits for the rest. Calls that stay open long after the work is `idle`,
  // such as a health watch, are cancelled.
  void Drain(absl::FunctionRef<bool()> idle);

 private:
  GrpcServer() = default;

  Address address_;
  std::vector<GrpcService> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace octavo
