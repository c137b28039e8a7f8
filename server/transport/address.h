#pragma once

#include <string>

#include "absl/strings/str_cat.h"

namespace octavo {

// Where a server listens. Port 0 asks for any free one.
struct Address {
  std::string host;
  int port = 0;

  // "127.0.0.1:8001" or "[::1]:8001"
  std::string ToString() const {
    const bool ipv6 = host.find(':') != std::string::npos;
    return absl::StrCat(ipv6 ? "[" : "", host, ipv6 ? "]:" : ":", port);
  }
};

}  // namespace octavo
