#include "server/http/http_stream.h"

#include <poll.h>

#include <boost/asio/use_awaitable.hpp>
#include <utility>

namespace octavo {

std::shared_ptr<asio::ssl::context> NewTlsContext(const Security& security) {
  using Context = asio::ssl::context;
  auto context = std::make_shared<Context>(Context::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->use_certificate_chain(asio::buffer(security.certificate));
  context->use_private_key(asio::buffer(security.private_key), Context::pem);
  if (!security.client_ca.empty()) {
    context->add_certificate_authority(asio::buffer(security.client_ca));
    context->set_verify_mode(Context::verify_peer | Context::verify_fail_if_no_peer_cert);
    // Without a name, OpenSSL fails each handshake that asks to resume a session.
    constexpr unsigned char kName[] = "octavo";
    SSL_CTX_set_session_id_context(context->native_handle(), kName, sizeof(kName));
  }
  return context;
}

HttpStream::HttpStream(asio::ip::tcp::socket socket, std::shared_ptr<asio::ssl::context> tls)
    : socket_(std::move(socket)), context_(std::move(tls)) {
  if (context_ != nullptr) tls_.emplace(socket_, *context_);
}

asio::awaitable<void> HttpStream::Handshake() {
  if (tls_) co_await tls_->async_handshake(asio::ssl::stream_base::server, asio::use_awaitable);
}

asio::awaitable<size_t> HttpStream::ReadSome(asio::mutable_buffer buffer) {
  if (tls_) return tls_->async_read_some(buffer, asio::use_awaitable);
  return socket_.async_read_some(buffer, asio::use_awaitable);
}

asio::awaitable<size_t> HttpStream::WriteSome(std::span<const asio::const_buffer> buffers) {
  if (tls_) return tls_->async_write_some(buffers, asio::use_awaitable);
  return socket_.async_write_some(buffers, asio::use_awaitable);
}

bool HttpStream::ClientHasLeft() {
  pollfd watched{.fd = socket_.native_handle(), .events = POLLRDHUP};
  return !socket_.is_open() || poll(&watched, 1, 0) > 0;
}

}  // namespace octavo
