#pragma once

#include <boost/asio/ssl/context.hpp>
#include <cstdint>
#include <memory>

#include "server/transport/security.h"

namespace octavo {

enum class HttpVersion : uint8_t { k1, k2 };

// Gives each new connection of a port the certificate that is then in force. For one thread.
class TlsContexts {
 public:
  TlsContexts(const SecuritySource& security, HttpVersion version)
      : security_(security), version_(version) {}

  // Null if the port has no TLS. Failures are thrown.
  std::shared_ptr<boost::asio::ssl::context> Current();

 private:
  const SecuritySource& security_;
  const HttpVersion version_;
  std::shared_ptr<const Security> source_;
  std::shared_ptr<boost::asio::ssl::context> context_;
};

}  // namespace octavo
