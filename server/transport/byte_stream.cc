#include "server/transport/byte_stream.h"

#include <poll.h>

#include <boost/asio/use_awaitable.hpp>
#include <utility>

namespace octavo {

ByteStream::ByteStream(asio::ip::tcp::socket socket, std::shared_ptr<asio::ssl::context> tls)
    : socket_(std::move(socket)), context_(std::move(tls)) {
  if (context_ != nullptr) tls_.emplace(socket_, *context_);
}

asio::awaitable<void> ByteStream::Handshake() {
  if (tls_) co_await tls_->async_handshake(asio::ssl::stream_base::server, asio::use_awaitable);
}

asio::awaitable<size_t> ByteStream::ReadSome(asio::mutable_buffer buffer) {
  if (tls_) return tls_->async_read_some(buffer, asio::use_awaitable);
  return socket_.async_read_some(buffer, asio::use_awaitable);
}

asio::awaitable<size_t> ByteStream::WriteSome(std::span<const asio::const_buffer> buffers) {
  if (tls_) return tls_->async_write_some(buffers, asio::use_awaitable);
  return socket_.async_write_some(buffers, asio::use_awaitable);
}

bool ByteStream::ClientHasLeft() {
  pollfd watched{.fd = socket_.native_handle(), .events = POLLRDHUP};
  return !socket_.is_open() || poll(&watched, 1, 0) > 0;
}

void ByteStream::Close(LingeringClose& closer) {
  if (!socket_.is_open()) return;
  closer.Keep(socket_.native_handle());
  boost::system::error_code ignored;
  socket_.shutdown(asio::socket_base::shutdown_send, ignored);
  socket_.close(ignored);
}

}  // namespace octavo
