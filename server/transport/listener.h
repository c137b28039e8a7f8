// Accepts the connections to a port and deals them out to event loops. Outlasts any failure to
// accept, since descriptors and memory come back.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/transport/address.h"
#include "server/transport/event_loop.h"

namespace octavo {

class Listener {
 public:
  // Runs on the first loop, and may throw. The socket belongs to any of the loops.
  using Adopt = std::function<void(asio::ip::tcp::socket)>;

  Listener(std::deque<EventLoop>& loops, Adopt adopt) : loops_(loops), adopt_(std::move(adopt)) {}
  ~Listener() { Close(); }

  // On every address that the host names. It fails only if it can have none of them.
  absl::Status Listen(const Address& address);
  int port() const { return port_; }

  // After this no connection is adopted. Blocks, and so is not for the loops.
  void Close();

 private:
  struct Entrance {
    asio::ip::tcp::acceptor acceptor;
    asio::steady_timer retry{acceptor.get_executor()};
  };

  void Bind(asio::ip::tcp::endpoint endpoint);
  void Accept(const std::shared_ptr<Entrance>& entrance);
  void Retry(const std::shared_ptr<Entrance>& entrance, const std::string& failure);

  std::deque<EventLoop>& loops_;
  const Adopt adopt_;
  int port_ = 0;
  std::vector<std::shared_ptr<Entrance>> entrances_;
  // For the first loop's thread.
  size_t accepted_ = 0;
  std::string last_failure_;
};

}  // namespace octavo
