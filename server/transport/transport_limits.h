// What the gRPC and HTTP ports each allow.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace octavo {

struct TransportLimits {
  // Of one request, once it is decompressed.
  size_t max_message_bytes = size_t{256} << 20;
  int max_connections = 4096;
  // HTTP takes in a few more, so that health checks get through and others learn why they do not.
  int spare_connections = 256;

  // The queue's limits see a request only once it has arrived whole. This bounds them until then.
  size_t max_bytes_in_transit() const { return std::max(size_t{256} << 20, 8 * max_message_bytes); }
};

// At shutdown, and once a connection is closed, how long the last replies get to reach their
// clients.
inline constexpr auto kDrainGrace = std::chrono::seconds(5);

}  // namespace octavo
