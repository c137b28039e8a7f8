// What the connections of one port share. Thread-safe.
#pragma once

#include <atomic>
#include <boost/asio/thread_pool.hpp>
#include <cstddef>
#include <vector>

#include "server/http/http_route.h"
#include "server/transport/lingering_close.h"
#include "server/transport/security.h"
#include "server/transport/transport_limits.h"

namespace octavo {

struct HttpPort {
  const TransportLimits limits;
  const SecuritySource& security;
  LingeringClose& closer;
  // The first that matches answers.
  const std::vector<HttpRoute> routes;
  // For large bodies and for slow routes, which would hold up other connections.
  boost::asio::thread_pool large_work;
  boost::asio::thread_pool slow_routes{1};

  // From here on, only health checks are answered.
  std::atomic<bool> refusing = false;
  // Requests between their headers and the end of their reply, and the bytes of their bodies.
  std::atomic<size_t> exchanges = 0;
  std::atomic<size_t> body_bytes = 0;
};

}  // namespace octavo
