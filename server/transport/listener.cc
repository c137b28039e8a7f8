#include "server/transport/listener.h"

#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <set>

#include "absl/synchronization/notification.h"
#include "server/core/log.h"

namespace octavo {
namespace {

using asio::ip::tcp;

constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);

}  // namespace

absl::Status Listener::Listen(const Address& address) {
  port_ = address.port;
  boost::system::error_code error;
  tcp::resolver resolver(loops_.front().context);
  const auto found = resolver.resolve(address.host, "0", tcp::resolver::passive, error);
  bool in_use = false;
  for (const tcp::endpoint& endpoint : std::set<tcp::endpoint>(found.begin(), found.end())) {
    try {
      Bind(endpoint);
    } catch (const boost::system::system_error& failure) {
      in_use |= failure.code() == asio::error::address_in_use;
    }
  }
  if (entrances_.empty() || (in_use && address.port != 0)) {
    entrances_.clear();
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address.ToString(),
                     in_use ? ": the port is in use" : ": the address is not available"));
  }
  for (const auto& entrance : entrances_) {
    asio::post(loops_.front().context, [this, entrance] { Accept(entrance); });
  }
  return absl::OkStatus();
}

void Listener::Bind(tcp::endpoint endpoint) {
  endpoint.port(port_);
  tcp::acceptor acceptor(loops_.front().context, endpoint.protocol());
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false));
  acceptor.bind(endpoint);
  acceptor.listen();
  port_ = acceptor.local_endpoint().port();
  entrances_.push_back(std::make_shared<Entrance>(Entrance{std::move(acceptor)}));
}

void Listener::Close() {
  if (entrances_.empty()) return;
  absl::Notification closed;
  asio::post(loops_.front().context, [&] {
    for (const auto& entrance : std::exchange(entrances_, {})) {
      boost::system::error_code ignored;
      entrance->acceptor.close(ignored);
      entrance->retry.cancel();
    }
    closed.Notify();
  });
  closed.WaitForNotification();
}

// Once an entrance is closed, `this` may be gone.
void Listener::Accept(const std::shared_ptr<Entrance>& entrance) {
  const asio::any_io_executor loop = loops_[accepted_++ % loops_.size()].context.get_executor();
  entrance->acceptor.async_accept(
      loop, [this, entrance](boost::system::error_code error, tcp::socket socket) {
        if (!entrance->acceptor.is_open()) return;
        if (error) return Retry(entrance, error.message());
        try {
          adopt_(std::move(socket));
        } catch (const std::exception& failure) {
          return Retry(entrance, failure.what());
        }
        last_failure_.clear();
        Accept(entrance);
      });
}

void Listener::Retry(const std::shared_ptr<Entrance>& entrance, const std::string& failure) {
  if (std::exchange(last_failure_, failure) != failure) {
    Log(LogLevel::kError, "accept_failed", {{"port", port_}, {"reason", failure}});
  }
  entrance->retry.expires_after(kAcceptRetryDelay);
  entrance->retry.async_wait([this, entrance](boost::system::error_code) {
    if (entrance->acceptor.is_open()) Accept(entrance);
  });
}

}  // namespace octavo
