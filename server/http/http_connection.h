// One HTTP/1.1 connection: its requests in turn, each part under a deadline. All but Cut runs on
// the thread of its socket.
#pragma once

#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <memory>

#include "server/core/observer.h"
#include "server/http/http_port.h"
#include "server/transport/byte_stream.h"

namespace octavo {

class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  // One that came `past_limit` gets a single reply: to a health check, or else a refusal.
  HttpConnection(HttpPort& port, asio::ip::tcp::socket socket,
                 std::shared_ptr<asio::ssl::context> tls, bool past_limit);

  // Ends when the connection is closed.
  asio::awaitable<void> Serve();
  void Cut();

 private:
  class Exchange;

  // False if no request may follow.
  asio::awaitable<bool> ServeRequest();
  asio::awaitable<bool> Receive(Exchange& exchange);
  asio::awaitable<void> Answer(Exchange& exchange);
  asio::awaitable<void> Send(std::string head, const HttpReply& content);
  // Feeds the parser until it has the headers, or else the whole request.
  asio::awaitable<void> Parse(Exchange& exchange, bool whole);
  void WatchDeadline();
  void Close();

  HttpPort& port_;
  ByteStream stream_;
  const bool past_limit_;
  boost::beast::flat_buffer received_;
  Clock::time_point deadline_ = Clock::time_point::max();
  asio::steady_timer watchdog_;
  asio::steady_timer answer_wait_;
};

}  // namespace octavo
