// A port that answers GET requests, on threads of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "server/api/address.h"
#include "server/api/security.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace octavo {

struct HttpReply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
};

struct HttpRoute {
  std::string path;
  std::function<HttpReply()> get;
  // Whether it answers without the token.
  bool open = false;
};

class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Address address,
                                                           const Security& security,
                                                           const std::vector<HttpRoute>& routes);
  // Finishes the requests being answered.
  ~HttpServer();

  const Address& address() const { return address_; }

 private:
  HttpServer(Address address, std::unique_ptr<httplib::Server> server);

  const Address address_;
  const std::unique_ptr<httplib::Server> server_;
  std::thread listener_;
};

}  // namespace octavo
