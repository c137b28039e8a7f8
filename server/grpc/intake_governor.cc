#include "server/grpc/intake_governor.h"

#include "server/core/log.h"

namespace octavo {
namespace {

constexpr auto kReviewInterval = std::chrono::milliseconds(200);
constexpr auto kUnmetLimitLifetime = std::chrono::seconds(2);
constexpr auto kLongestPromptWait = std::chrono::milliseconds(20);
// About how often a call waits for its loop.
constexpr int kStepsPerCall = 4;
// Whatever the deadlines, so that one hasty caller does not get others refused.
constexpr auto kLongestHarmlessDelay = std::chrono::milliseconds(200);
constexpr auto kTimeoutLifetime = std::chrono::seconds(2);
constexpr double kMostWastedShare = 0.1;
// In a period. Fewer cost nothing worth saving.
constexpr int64_t kLeastLostCalls = 32;
// The limit doubles in about five seconds.
constexpr int64_t kGrowthDivisor = 36;

}  // namespace

bool IntakeGovernor::IsTooLong(Clock::duration delay) const {
  return delay > kLongestHarmlessDelay && delay > timeout_.load() / 4;
}

void IntakeGovernor::OnStep(Clock::time_point queued, Clock::time_point now) {
  const Clock::duration wait = now - queued;
  if (wait <= kLongestPromptWait) return;
  behind_until_ = now + kReviewInterval + wait;
  if (IsTooLong(wait * kStepsPerCall)) late_until_ = now + 2 * wait;
}

bool IntakeGovernor::Admits(Clock::time_point last_loss, bool uploads_are_late,
                            Clock::time_point now) {
  const int64_t open = open_;
  const bool is_waste = open >= limit_ && last_loss >= waste_began_.load();
  const bool is_late =
      open >= options_.least_calls && (uploads_are_late || now < late_until_.load());
  const bool is_backlog = open >= options_.most_calls && now < behind_until_.load();
  if (!is_waste && !is_late && !is_backlog) return true;
  ++refused_;
  return false;
}

void IntakeGovernor::Review(Clock::time_point now) {
  Clock::time_point due = next_review_;
  if (now < due || !next_review_.compare_exchange_strong(due, now + kReviewInterval)) return;
  const absl::MutexLock lock(mutex_);
  const Clock::duration timeout = options_.shortest_timeout();
  if (timeout != Clock::duration::max()) timeout_seen_ = now;
  if (timeout_seen_ == now || now - timeout_seen_ > kTimeoutLifetime) timeout_ = timeout;

  const Clock::time_point began = std::exchange(period_began_, now);
  // A longer period had a pause in it, and so tells of the past.
  const bool is_recent = now - began < kUnmetLimitLifetime;
  const bool wasteful = PeriodWasWasteful() && is_recent;
  const int64_t refused = refused_.exchange(0);
  refused_in_all_ += refused;
  if (wasteful || (refused > 0 && is_recent)) last_needed_ = now;

  // One such period may be a client that gave up all its calls at once.
  if (std::exchange(was_wasteful_, wasteful) && wasteful) {
    if (limit_.exchange(options_.least_calls) != kNoLimit) return;
    Log(LogLevel::kInfo, "calls_limited", {{"calls", options_.least_calls}});
  } else if (limit_ == kNoLimit) {
    waste_began_ = began;
  } else if (now - last_needed_ >= kUnmetLimitLifetime) {
    limit_ = kNoLimit;
    Log(LogLevel::kInfo, "calls_unlimited", {{"refused", std::exchange(refused_in_all_, 0)}});
  } else if (refused > 0) {
    limit_ += limit_ / kGrowthDivisor + 1;
  }
}

bool IntakeGovernor::PeriodWasWasteful() {
  const CpuTimes cpu = options_.cpu_times();
  const CpuTimes before = std::exchange(cpu_before_, cpu);
  const int64_t lost = lost_.exchange(0);
  const int64_t ended = lost + answered_.exchange(0);
  return lost >= kLeastLostCalls &&
         (cpu.network - before.network) * (static_cast<double>(lost) / static_cast<double>(ended)) >
             (cpu.process - before.process) * kMostWastedShare;
}

}  // namespace octavo
