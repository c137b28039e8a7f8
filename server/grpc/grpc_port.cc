#include "server/grpc/grpc_port.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "kernels/errors.h"
#include "kernels/memory_budget.h"
#include "server/core/machine.h"
#include "server/grpc/call.h"
#include "server/grpc/grpc_connection.h"
#include "server/grpc/loop_engine.h"
#include "server/transport/listener.h"
#include "server/transport/tls_contexts.h"

namespace octavo {
namespace {

// Two full batches for each worker.
constexpr int64_t kLeastCallsPerCpu = 128;

IntakeGovernor::Options GovernorOptions(const TransportLimits& limits, int max_calls) {
  // The rest of the budget is for parsing those messages, and for answering them.
  return {
      std::min(limits.max_bytes_in_transit(), memory_budget::Limit() / 3),
      kLeastCallsPerCpu * UsableCpus(), max_calls,
      [] { return IntakeGovernor::CpuTimes{GrpcLoopTime(), CpuTime(CLOCK_PROCESS_CPUTIME_ID)}; },
      TakeShortestTimeout};
}

class AsioPort final : public GrpcPort {
 public:
  AsioPort(const TransportLimits& limits, int max_calls, const SecuritySource& security,
           std::unique_ptr<grpc::experimental::PassiveListener> intake)
      : limits_(limits),
        intake_(std::move(intake)),
        governor_(GovernorOptions(limits, max_calls)),
        closer_(limits.max_connections),
        shared_{*intake_, governor_, closer_, std::bind_front(&AsioPort::Forget, this)},
        tls_(security, HttpVersion::k2),
        listener_(GrpcLoops(), std::bind_front(&AsioPort::Adopt, this)) {}

  ~AsioPort() override {
    StopAccepting();
    CutConnections();
    const absl::MutexLock lock(mutex_, absl::Condition(this, &AsioPort::IsEmpty));
  }

  // As is usual for gRPC, every address includes those of IPv6.
  absl::Status Listen(const Address& address) {
    if (address.host == "0.0.0.0" && listener_.Listen({"::", address.port}).ok()) {
      return absl::OkStatus();
    }
    return listener_.Listen(address);
  }

  int number() const override { return listener_.port(); }
  void StopAccepting() override { listener_.Close(); }

  void CutConnections() override {
    const absl::MutexLock lock(mutex_);
    for (const auto& [key, connection] : connections_) connection->Cut();
  }

 private:
  void Adopt(asio::ip::tcp::socket socket) {
    const absl::MutexLock lock(mutex_);
    // Those that linger hold descriptors too.
    const size_t lingering = std::max<size_t>(closer_.size(), limits_.spare_connections);
    if (std::cmp_greater_equal(connections_.size() + lingering,
                               int64_t{limits_.max_connections} + limits_.spare_connections)) {
      return;
    }
    const auto connection =
        std::make_shared<GrpcConnection>(shared_, std::move(socket), tls_.Current());
    connections_.emplace(connection.get(), connection);
    connection->Start();
  }

  void Forget(GrpcConnection& connection) {
    const absl::MutexLock lock(mutex_);
    connections_.erase(&connection);
  }

  bool IsEmpty() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return connections_.empty(); }

  const TransportLimits limits_;
  const std::unique_ptr<grpc::experimental::PassiveListener> intake_;
  IntakeGovernor governor_;
  LingeringClose closer_;
  const GrpcConnection::Port shared_;
  TlsContexts tls_;
  absl::Mutex mutex_;
  absl::flat_hash_map<GrpcConnection*, std::shared_ptr<GrpcConnection>> connections_
      ABSL_GUARDED_BY(mutex_);
  Listener listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcPort>> GrpcPort::Open(
    const Address& address, const TransportLimits& limits, int max_calls,
    const SecuritySource& security, std::unique_ptr<grpc::experimental::PassiveListener> intake) {
  auto port = std::make_unique<AsioPort>(limits, max_calls, security, std::move(intake));
  ABSL_RETURN_IF_ERROR(port->Listen(address));
  return port;
}

}  // namespace octavo
