#include "server/http/http_server.h"

#include <boost/asio/co_spawn.hpp>
#include <deque>
#include <map>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/errors.h"
#include "server/http/http_connection.h"
#include "server/transport/listener.h"
#include "server/transport/tls_contexts.h"

namespace octavo {
namespace {

using asio::ip::tcp;

// One such thread serves about as many small requests as this many workers.
constexpr int kCpusPerLoop = 2;

class AsioServer final : public HttpServer {
 public:
  AsioServer(const Options& options, const SecuritySource& security, LingeringClose& closer,
             std::vector<HttpRoute> routes)
      : address_(options.address),
        port_{options.limits, security, closer, std::move(routes), asio::thread_pool(options.cpus)},
        tls_(security, HttpVersion::k1),
        listener_(loops_, [this](tcp::socket socket) { Adopt(std::move(socket)); }) {
    for (int cpus = 0; cpus < options.cpus; cpus += kCpusPerLoop)
      loops_.emplace_back("octavo-http");
  }

  ~AsioServer() override {
    Drain([] { return true; });
  }

  absl::Status Listen() {
    ABSL_RETURN_IF_ERROR(listener_.Listen(address_));
    address_.port = listener_.port();
    return absl::OkStatus();
  }

  const Address& address() const override { return address_; }
  void RefuseRequests() override { port_.refusing = true; }

  void Drain(absl::FunctionRef<bool()> idle) override {
    if (std::exchange(drained_, true)) return;
    RefuseRequests();
    for (Clock::time_point last_busy = Clock::now();
         port_.exchanges > 0 && Clock::now() - last_busy < kDrainGrace;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (!idle()) last_busy = Clock::now();
    }
    listener_.Close();
    CutAll();
    const absl::MutexLock lock(mutex_, absl::Condition(this, &AsioServer::HasEnded));
    port_.large_work.join();
    port_.slow_routes.join();
  }

 private:
  // By age.
  using Connections = std::map<uint64_t, std::shared_ptr<HttpConnection>>;

  void Adopt(tcp::socket socket) {
    const auto tls = tls_.Current();
    const asio::any_io_executor loop = socket.get_executor();
    const absl::MutexLock lock(mutex_);
    const bool past_limit = std::ssize(admitted_) >= port_.limits.max_connections;
    // However many others wait, a health check gets in.
    if (past_limit && std::ssize(spare_) >= port_.limits.spare_connections) {
      spare_.extract(spare_.begin()).mapped()->Cut();
    }
    const auto connection =
        std::make_shared<HttpConnection>(port_, std::move(socket), tls, past_limit);
    (past_limit ? spare_ : admitted_).emplace(++accepted_, connection);
    ++serving_;
    asio::co_spawn(loop, connection->Serve(),
                   [this, connection, number = accepted_](const std::exception_ptr&) {
                     const absl::MutexLock ending(mutex_);
                     admitted_.erase(number);
                     spare_.erase(number);
                     --serving_;
                   });
  }

  void CutAll() {
    const absl::MutexLock lock(mutex_);
    for (const Connections* connections : {&admitted_, &spare_}) {
      for (const auto& [number, connection] : *connections) connection->Cut();
    }
  }

  bool HasEnded() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return serving_ == 0; }

  Address address_;
  bool drained_ = false;
  std::deque<EventLoop> loops_;
  HttpPort port_;

  // For the first loop's thread.
  uint64_t accepted_ = 0;
  TlsContexts tls_;

  absl::Mutex mutex_;
  Connections admitted_ ABSL_GUARDED_BY(mutex_);
  Connections spare_ ABSL_GUARDED_BY(mutex_);
  size_t serving_ ABSL_GUARDED_BY(mutex_) = 0;

  Listener listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Options& options,
                                                              const SecuritySource& security,
                                                              LingeringClose& closer,
                                                              std::vector<HttpRoute> routes) {
  auto server = std::make_unique<AsioServer>(options, security, closer, std::move(routes));
  ABSL_RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace octavo
