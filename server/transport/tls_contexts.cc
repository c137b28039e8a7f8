#include "server/transport/tls_contexts.h"

namespace octavo {
namespace {

using TlsContext = boost::asio::ssl::context;

int ChooseHttp2(SSL* /*connection*/, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned offered_size, void* /*argument*/) {
  static constexpr unsigned char kHttp2[] = {2, 'h', '2'};
  unsigned char* match = nullptr;
  if (SSL_select_next_proto(&match, chosen_size, kHttp2, sizeof(kHttp2), offered, offered_size) !=
      OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  }
  *chosen = match;
  return SSL_TLSEXT_ERR_OK;
}

std::shared_ptr<TlsContext> NewTlsContext(const Security& security, HttpVersion version) {
  using boost::asio::buffer;
  auto context = std::make_shared<TlsContext>(TlsContext::tls_server);
  SSL_CTX* const native = context->native_handle();
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  // Clients resume with tickets, which take no memory here.
  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);
  context->use_certificate_chain(buffer(security.certificate));
  context->use_private_key(buffer(security.private_key), TlsContext::pem);
  if (!security.client_ca.empty()) {
    context->add_certificate_authority(buffer(security.client_ca));
    context->set_verify_mode(TlsContext::verify_peer | TlsContext::verify_fail_if_no_peer_cert);
    // Without a name, OpenSSL fails each handshake that asks to resume a session.
    constexpr unsigned char kName[] = "octavo";
    SSL_CTX_set_session_id_context(native, kName, sizeof(kName));
  }
  if (version == HttpVersion::k2) {
    SSL_CTX_set_alpn_select_cb(native, ChooseHttp2, nullptr);
    // RFC 9113 forbids the other ciphers of TLS 1.2.
    SSL_CTX_set_cipher_list(native, "ECDHE+AESGCM:ECDHE+CHACHA20");
  }
  return context;
}

}  // namespace

std::shared_ptr<TlsContext> TlsContexts::Current() {
  if (const auto security = security_.current(); security != source_) {
    context_ = security->tls() ? NewTlsContext(*security, version_) : nullptr;
    source_ = security;
  }
  return context_;
}

}  // namespace octavo
