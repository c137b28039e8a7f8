// The bytes of one connection, plain or over TLS. For one thread. Failures are thrown.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "server/transport/lingering_close.h"

namespace octavo {

namespace asio = boost::asio;

class ByteStream {
 public:
  // `tls` may be null.
  ByteStream(asio::ip::tcp::socket socket, std::shared_ptr<asio::ssl::context> tls);

  asio::ip::tcp::socket& socket() { return socket_; }

  asio::awaitable<void> Handshake();
  asio::awaitable<size_t> ReadSome(asio::mutable_buffer buffer);
  asio::awaitable<size_t> WriteSome(std::span<const asio::const_buffer> buffers);

  // For callbacks in place of coroutines: gives `start` the stream of Asio's to use.
  template <typename Start>
  void Visit(Start start) {
    tls_ ? start(*tls_) : start(socket_);
  }

  // Ends what is pending. What has been written still reaches the client.
  void Close(LingeringClose& closer);

  // Reads nothing, so it may be asked while a request runs.
  bool ClientHasLeft();

 private:
  asio::ip::tcp::socket socket_;
  std::shared_ptr<asio::ssl::context> context_;
  std::optional<asio::ssl::stream<asio::ip::tcp::socket&>> tls_;
};

}  // namespace octavo
