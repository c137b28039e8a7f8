#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "server/transport/security.h"

namespace octavo {

// Applies the token to every service of a port, before any message is read. Health checks
// need no token. `security` must outlive the server.
std::shared_ptr<grpc::ServerCredentials> NewCredentials(const SecuritySource& security);

}  // namespace octavo
