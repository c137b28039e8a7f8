// gRPC's C API is used because the C++ one refuses a metadata check on a port without TLS.
#include "server/grpc/credentials.h"

#include <grpc/credentials.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

namespace octavo {
namespace {

constexpr std::array<std::string_view, 5> kHealthChecks = {
    "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch", "/grpc.health.v1.Health/List",
    "/inference.GRPCInferenceService/ServerLive", "/inference.GRPCInferenceService/ServerReady"};

std::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

// gRPC asks for the certificate before each handshake, one at a time.
struct CertificateFeed {
  const SecuritySource& source;
  std::shared_ptr<const Security> given;
};

void CheckToken(void* state, grpc_auth_context*, const grpc_metadata* headers, size_t count,
                grpc_process_auth_metadata_done_cb done, void* call) {
  const auto security = static_cast<CertificateFeed*>(state)->source.current();
  const bool admitted = std::ranges::any_of(std::span(headers, count), [&](const auto& header) {
    if (View(header.key) == ":path")
      return std::ranges::count(kHealthChecks, View(header.value)) > 0;
    return View(header.key) == "authorization" && security->Admits(View(header.value));
  });
  done(call, nullptr, 0, nullptr, 0, admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED,
       admitted ? nullptr : kTokenRefusal);
}

grpc_ssl_certificate_config_reload_status FetchCertificate(
    void* state, grpc_ssl_server_certificate_config** config) {
  auto& feed = *static_cast<CertificateFeed*>(state);
  const std::shared_ptr<const Security> security = feed.source.current();
  if (std::exchange(feed.given, security) == security) {
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  }
  const grpc_ssl_pem_key_cert_pair identity{security->private_key.c_str(),
                                            security->certificate.c_str()};
  *config = grpc_ssl_server_certificate_config_create(
      security->client_ca.empty() ? nullptr : security->client_ca.c_str(), &identity, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

grpc_server_credentials* NewTransportCredentials(CertificateFeed& feed) {
  const std::shared_ptr<const Security> security = feed.source.current();
  if (!security->tls()) return grpc_insecure_server_credentials_create();
  return grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(
          security->client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                      : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
          FetchCertificate, &feed));
}

class Credentials final : private CertificateFeed, public grpc::ServerCredentials {
 public:
  explicit Credentials(const SecuritySource& security)
      : CertificateFeed{security}, ServerCredentials(NewTransportCredentials(*this)) {
    if (security.current()->tokens.empty()) return;
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {CheckToken, nullptr, static_cast<CertificateFeed*>(this)});
  }
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> NewCredentials(const SecuritySource& security) {
  return std::make_shared<Credentials>(security);
}

}  // namespace octavo
