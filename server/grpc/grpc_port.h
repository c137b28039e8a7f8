// The sockets of the gRPC port. They are ours and not gRPC's, so that calls can be refused before
// it sees them, and so that closing a connection loses no reply.
#pragma once

#include <grpcpp/passive_listener.h>

#include <memory>

#include "absl/status/statusor.h"
#include "server/transport/address.h"
#include "server/transport/security.h"
#include "server/transport/transport_limits.h"

namespace octavo {

class GrpcPort {
 public:
  // Gives each connection to `intake`, whose server must have started.
  static absl::StatusOr<std::unique_ptr<GrpcPort>> Open(
      const Address& address, const TransportLimits& limits, int max_calls,
      const SecuritySource& security, std::unique_ptr<grpc::experimental::PassiveListener> intake);
  // Cuts what is still open, and waits until the last replies have reached their clients.
  virtual ~GrpcPort() = default;

  virtual int number() const = 0;
  virtual void StopAccepting() = 0;
  virtual void CutConnections() = 0;
};

}  // namespace octavo
