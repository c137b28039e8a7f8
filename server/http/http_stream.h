// The bytes of one connection, plain or over TLS. For one thread. Failures are thrown.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "server/transport/security.h"

namespace octavo {

namespace asio = boost::asio;

std::shared_ptr<asio::ssl::context> NewTlsContext(const Security& security);

class HttpStream {
 public:
  // `tls` may be null.
  HttpStream(asio::ip::tcp::socket socket, std::shared_ptr<asio::ssl::context> tls);

  asio::ip::tcp::socket& socket() { return socket_; }

  asio::awaitable<void> Handshake();
  asio::awaitable<size_t> ReadSome(asio::mutable_buffer buffer);
  asio::awaitable<size_t> WriteSome(std::span<const asio::const_buffer> buffers);

  // Reads nothing, so it may be asked while a request runs.
  bool ClientHasLeft();

 private:
  asio::ip::tcp::socket socket_;
  std::shared_ptr<asio::ssl::context> context_;
  std::optional<asio::ssl::stream<asio::ip::tcp::socket&>> tls_;
};

}  // namespace octavo
