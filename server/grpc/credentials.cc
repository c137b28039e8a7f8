// gRPC's C API is used because the C++ one refuses a metadata check unless gRPC does the TLS.
#include "server/grpc/credentials.h"

#include <grpc/credentials.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace octavo {
namespace {

constexpr std::array<std::string_view, 5> kHealthChecks = {
    "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch", "/grpc.health.v1.Health/List",
    "/inference.GRPCInferenceService/ServerLive", "/inference.GRPCInferenceService/ServerReady"};

std::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

void CheckToken(void* state, grpc_auth_context*, const grpc_metadata* headers, size_t count,
                grpc_process_auth_metadata_done_cb done, void* call) {
  const auto security = static_cast<const SecuritySource*>(state)->current();
  const bool admitted = std::ranges::any_of(std::span(headers, count), [&](const auto& header) {
    if (View(header.key) == ":path")
      return std::ranges::count(kHealthChecks, View(header.value)) > 0;
    return View(header.key) == "authorization" && security->Admits(View(header.value));
  });
  done(call, nullptr, 0, nullptr, 0, admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED,
       admitted ? nullptr : kTokenRefusal);
}

class Credentials final : public grpc::ServerCredentials {
 public:
  explicit Credentials(const SecuritySource& security)
      : ServerCredentials(grpc_insecure_server_credentials_create()) {
    if (security.current()->tokens.empty()) return;
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {CheckToken, nullptr, const_cast<SecuritySource*>(&security)});
  }
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> NewCredentials(const SecuritySource& security) {
  return std::make_shared<Credentials>(security);
}

}  // namespace octavo
