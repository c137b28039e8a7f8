#include "server/grpc/loop_engine.h"

#include <grpc/event_engine/event_engine.h>
#include <grpc/grpc.h>

#include <atomic>
#include <boost/asio/post.hpp>
#include <memory>
#include <utility>

#include "server/core/machine.h"
#include "server/transport/event_loop.h"

namespace octavo {
namespace {

namespace engine = grpc_event_engine::experimental;

constinit thread_local asio::io_context* own_loop = nullptr;

// Timers, and what only clients need, are left to gRPC's usual engine.
class LoopEngine final : public engine::EventEngine {
 public:
  LoopEngine() {
    for (int i = 0; i <= UsableCpus() / 2; ++i) {
      asio::io_context& loop = loops_.emplace_back("octavo-grpc").context;
      asio::post(loop, [&loop] { own_loop = &loop; });
    }
  }

  std::deque<EventLoop>& loops() { return loops_; }

  void Run(Closure* closure) override {
    Run([closure] { closure->Run(); });
  }
  void Run(absl::AnyInvocable<void()> closure) override {
    asio::post(LoopOfThisThread(), std::move(closure));
  }
  bool IsWorkerThread() override { return own_loop != nullptr || usual_->IsWorkerThread(); }

  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return usual_->RunAfter(when, closure);
  }
  TaskHandle RunAfter(Duration when, absl::AnyInvocable<void()> closure) override {
    return usual_->RunAfter(when, std::move(closure));
  }
  bool Cancel(TaskHandle handle) override { return usual_->Cancel(handle); }

  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, absl::AnyInvocable<void(absl::Status)> on_shutdown,
      const engine::EndpointConfig& config,
      std::unique_ptr<engine::MemoryAllocatorFactory> allocators) override {
    return usual_->CreateListener(std::move(on_accept), std::move(on_shutdown), config,
                                  std::move(allocators));
  }
  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const engine::EndpointConfig& config, engine::MemoryAllocator allocator,
                           Duration timeout) override {
    return usual_->Connect(std::move(on_connect), address, config, std::move(allocator), timeout);
  }
  bool CancelConnect(ConnectionHandle handle) override { return usual_->CancelConnect(handle); }
  absl::StatusOr<std::unique_ptr<DNSResolver>> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return usual_->GetDNSResolver(options);
  }

 private:
  // Any other thread keeps to one loop, so that a batch of replies wakes only that one.
  asio::io_context& LoopOfThisThread() {
    if (own_loop != nullptr) return *own_loop;
    thread_local const size_t number = other_threads_++;
    return loops_[number % loops_.size()].context;
  }

  const std::shared_ptr<EventEngine> usual_ = engine::CreateEventEngine();
  std::deque<EventLoop> loops_;
  std::atomic<size_t> other_threads_ = 0;
};

// gRPC gives it work even after the last server has gone, so neither is ever shut down.
LoopEngine& TheLoopEngine() {
  static const auto* const instance = [] {
    const auto* made = new std::shared_ptr(std::make_shared<LoopEngine>());
    engine::SetDefaultEventEngine(*made);
    grpc_init();
    return made;
  }();
  return **instance;
}

}  // namespace

void UseLoopEngine() { TheLoopEngine(); }

std::deque<EventLoop>& GrpcLoops() { return TheLoopEngine().loops(); }

std::chrono::nanoseconds GrpcLoopTime() {
  std::chrono::nanoseconds total{};
  for (EventLoop& loop : GrpcLoops()) {
    clockid_t clock{};
    if (pthread_getcpuclockid(loop.thread.native_handle(), &clock) == 0) total += CpuTime(clock);
  }
  return total;
}

}  // namespace octavo
