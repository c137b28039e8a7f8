// gRPC's C API is used because the C++ one refuses a metadata check on a port without TLS.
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
  const auto& security = *static_cast<const Security*>(state);
  const bool admitted = std::ranges::any_of(std::span(headers, count), [&](const auto& header) {
    if (View(header.key) == ":path")
      return std::ranges::count(kHealthChecks, View(header.value)) > 0;
    return View(header.key) == "authorization" && security.Admits(View(header.value));
  });
  done(call, nullptr, 0, nullptr, 0, admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED,
       admitted ? nullptr : kTokenRefusal);
}

grpc_server_credentials* NewTransportCredentials(const Security& security) {
  if (!security.tls()) return grpc_insecure_server_credentials_create();
  const bool mutual = !security.client_ca.empty();
  const grpc_ssl_pem_key_cert_pair identity{security.private_key.c_str(),
                                            security.certificate.c_str()};
  return grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config(
          mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                 : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
          grpc_ssl_server_certificate_config_create(mutual ? security.client_ca.c_str() : nullptr,
                                                    &identity, 1)));
}

class Credentials final : public grpc::ServerCredentials {
 public:
  explicit Credentials(const Security& security)
      : ServerCredentials(NewTransportCredentials(security)) {
    if (security.token.empty()) return;
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {CheckToken, nullptr, const_cast<Security*>(&security)});
  }
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> NewCredentials(const Security& security) {
  return std::make_shared<Credentials>(security);
}

}  // namespace octavo
