#include "server/grpc/intake_governor.h"

#include <grpc/event_engine/event_engine.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "kernels/memory_budget.h"
#include "server/core/log.h"
#include "server/core/observer.h"

namespace octavo {
namespace {

constexpr auto kProbeInterval = std::chrono::milliseconds(50);
// Behind means that so many probes in a row had not run by the time of the next.
constexpr int kLateProbesWhenBehind = 2;
constexpr auto kLeastLimitedTime = std::chrono::seconds(10);
// gRPC reads this as its largest unsigned number.
constexpr int kAnyNumberOfCalls = -1;

}  // namespace

IntakeGovernor::IntakeGovernor(size_t max_bytes, int max_calls)
    : max_bytes_(max_bytes), max_calls_(max_calls) {
  FitBytes();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void IntakeGovernor::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "octavo-intake");
  const auto engine = grpc_event_engine::experimental::GetDefaultEventEngine();
  const auto probe_waits = std::make_shared<std::atomic<bool>>(false);
  int late_probes = 0;
  bool limited = false;
  Clock::time_point last_behind;
  while (!stop.stop_requested()) {
    if (!probe_waits->exchange(true)) engine->Run([probe_waits] { *probe_waits = false; });
    std::this_thread::sleep_for(kProbeInterval);
    FitBytes();
    late_probes = *probe_waits ? late_probes + 1 : 0;
    if (late_probes >= (limited ? 1 : kLateProbesWhenBehind)) last_behind = Clock::now();
    const bool behind =
        last_behind != Clock::time_point() && Clock::now() - last_behind < kLeastLimitedTime;
    if (std::exchange(limited, behind) == behind) continue;
    quota_.SetMaxOutstandingStreams(behind ? max_calls_ : kAnyNumberOfCalls);
    Log(LogLevel::kInfo, behind ? "calls_limited" : "calls_unlimited", {{"calls", max_calls_}});
  }
}

// What has arrived is itself resident, so it settles at a third of what was left.
void IntakeGovernor::FitBytes() {
  const size_t share = std::max(memory_budget::Unclaimed() / 2, memory_budget::Limit() / 32);
  quota_.Resize(std::min(share, max_bytes_));
}

}  // namespace octavo
