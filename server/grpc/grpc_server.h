// The gRPC port: the given services, with health checks and reflection.
#pragma once

#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/core/observer.h"
#include "server/transport/address.h"
#include "server/transport/security.h"
#include "server/transport/transport_limits.h"

namespace octavo {

class GrpcPort;

struct GrpcService {
  // In full, as health checks give it.
  std::string name;
  std::unique_ptr<grpc::Service> service;
};

class GrpcServer {
 public:
  struct Options {
    Address address;
    TransportLimits limits;
    // After this, unless it is 0, a client is asked to reconnect, and so may find a new replica.
    Clock::duration max_connection_age;
    // Unanswered on all connections together, while the port's threads are behind.
    int max_calls;
  };

  // Starts as not serving. `security` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Options& options,
                                                           const SecuritySource& security,
                                                           std::vector<GrpcService> services);
  ~GrpcServer();

  const Address& address() const { return address_; }

  // What health checks report.
  void SetServing(bool serving);

  // Refuses new calls and waits for the rest. Calls that stay open long after the work is `idle`,
  // such as a health watch, are cancelled.
  void Drain(absl::FunctionRef<bool()> idle);

 private:
  GrpcServer();

  Address address_;
  std::vector<GrpcService> services_;
  std::unique_ptr<grpc::CallbackGenericService> unknown_methods_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<GrpcPort> port_;
};

}  // namespace octavo
