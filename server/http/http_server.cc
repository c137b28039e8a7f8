#include "server/http/http_server.h"

#include <pthread.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <deque>
#include <map>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/http/http_connection.h"

namespace octavo {
namespace {

using asio::ip::tcp;

// One such thread serves about as many small requests as this many workers.
constexpr int kCpusPerLoop = 2;
constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);

// A thread, and the sockets that it serves.
struct EventLoop {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
  std::jthread thread{[this] {
    pthread_setname_np(pthread_self(), "octavo-http");
    context.run();
  }};

  ~EventLoop() { work.reset(); }
};

class AsioServer final : public HttpServer {
 public:
  AsioServer(const Options& options, const SecuritySource& security, LingeringClose& closer,
             std::vector<HttpRoute> routes)
      : address_(options.address),
        loops_((options.cpus + kCpusPerLoop - 1) / kCpusPerLoop),
        port_{options.limits, security, closer, std::move(routes), asio::thread_pool(options.cpus)},
        acceptor_(loops_.front().context),
        retry_(loops_.front().context) {}

  ~AsioServer() override {
    Drain([] { return true; });
  }

  absl::Status Listen() try {
    tcp::resolver resolver(loops_.front().context);
    const tcp::endpoint endpoint =
        *resolver.resolve(address_.host, absl::StrCat(address_.port), tcp::resolver::passive)
             .begin();
    acceptor_.open(endpoint.protocol());
    acceptor_.set_option(tcp::acceptor::reuse_address(true));
    if (endpoint.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false));
    acceptor_.bind(endpoint);
    acceptor_.listen();
    address_.port = acceptor_.local_endpoint().port();
    const absl::MutexLock lock(mutex_);
    accepting_ = true;
    asio::post(acceptor_.get_executor(), [this] { Accept(); });
    return absl::OkStatus();
  } catch (const boost::system::system_error& failure) {
    const bool in_use = failure.code() == asio::error::address_in_use;
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address_.ToString(),
                     in_use ? ": the port is in use" : ": the address is not available"));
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
    asio::post(acceptor_.get_executor(), [this] { CloseAll(); });
    const absl::MutexLock lock(mutex_, absl::Condition(this, &AsioServer::HasEnded));
    port_.large_work.join();
    port_.slow_routes.join();
  }

 private:
  // By age.
  using Connections = std::map<uint64_t, std::shared_ptr<HttpConnection>>;

  void Accept() {
    if (!acceptor_.is_open()) {
      const absl::MutexLock lock(mutex_);
      accepting_ = false;
      return;
    }
    const asio::any_io_executor loop = loops_[++accepted_ % loops_.size()].context.get_executor();
    acceptor_.async_accept(loop, [this](boost::system::error_code error, tcp::socket socket) {
      if (!acceptor_.is_open()) return Accept();
      if (error) return Retry(error.message());
      try {
        Adopt(std::move(socket));
      } catch (const std::exception& failure) {
        return Retry(failure.what());
      }
      last_failure_.clear();
      Accept();
    });
  }

  // Descriptors or memory may have run out, which passes.
  void Retry(const std::string& failure) {
    if (std::exchange(last_failure_, failure) != failure) {
      Log(LogLevel::kError, "accept_failed", {{"port", address_.port}, {"reason", failure}});
    }
    retry_.expires_after(kAcceptRetryDelay);
    retry_.async_wait([this](boost::system::error_code) { Accept(); });
  }

  void Adopt(tcp::socket socket) {
    if (const auto security = port_.security.current(); security != tls_source_) {
      tls_ = security->tls() ? NewTlsContext(*security) : nullptr;
      tls_source_ = security;
    }
    const asio::any_io_executor loop = socket.get_executor();
    const absl::MutexLock lock(mutex_);
    const bool past_limit = std::ssize(admitted_) >= port_.limits.max_connections;
    // However many others wait, a health check gets in.
    if (past_limit && std::ssize(spare_) >= port_.limits.spare_connections) {
      spare_.extract(spare_.begin()).mapped()->Cut();
    }
    const auto connection =
        std::make_shared<HttpConnection>(port_, std::move(socket), tls_, past_limit);
    (past_limit ? spare_ : admitted_).emplace(accepted_, connection);
    ++serving_;
    asio::co_spawn(loop, connection->Serve(),
                   [this, connection, number = accepted_](const std::exception_ptr&) {
                     const absl::MutexLock ending(mutex_);
                     admitted_.erase(number);
                     spare_.erase(number);
                     --serving_;
                   });
  }

  void CloseAll() {
    boost::system::error_code ignored;
    acceptor_.close(ignored);
    retry_.cancel();
    const absl::MutexLock lock(mutex_);
    for (const Connections* connections : {&admitted_, &spare_}) {
      for (const auto& [number, connection] : *connections) connection->Cut();
    }
    closed_ = true;
  }

  bool HasEnded() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return closed_ && !accepting_ && serving_ == 0;
  }

  Address address_;
  bool drained_ = false;
  std::deque<EventLoop> loops_;
  HttpPort port_;

  // For the first loop's thread.
  tcp::acceptor acceptor_;
  asio::steady_timer retry_;
  std::string last_failure_;
  uint64_t accepted_ = 0;
  std::shared_ptr<const Security> tls_source_;
  std::shared_ptr<asio::ssl::context> tls_;

  absl::Mutex mutex_;
  Connections admitted_ ABSL_GUARDED_BY(mutex_);
  Connections spare_ ABSL_GUARDED_BY(mutex_);
  size_t serving_ ABSL_GUARDED_BY(mutex_) = 0;
  bool accepting_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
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
