#include "server/core/batch_cost.h"

#include <algorithm>
#include <limits>

namespace octavo {
namespace {

constexpr auto kRateLifetime = std::chrono::seconds(2);

// Between two batches nearer in size than this, the difference in time is mostly noise.
constexpr double kLeastGrowth = 1.5;

// Interference only ever adds time, so a lower sample is trusted at once.
void UpdateEstimate(std::optional<double>& estimate, double sample) {
  estimate = estimate && sample > *estimate ? *estimate + (sample - *estimate) / 4 : sample;
}

}  // namespace

double BatchCost::Rate() const {
  return rate_.value_or(least_ticks_.value_or(0) / std::max(least_work_, 1.0));
}

double BatchCost::WorkWithin(Clock::duration budget) const {
  return Rate() > 0 ? static_cast<double>(budget.count()) / Rate()
                    : std::numeric_limits<double>::infinity();
}

bool BatchCost::NeedsTest(Clock::time_point now) const {
  return !rate_ || now - rate_measured_at_ >= kRateLifetime;
}

Clock::duration BatchCost::Estimate(double work) const {
  constexpr double kLongest = 1e15;
  const double ticks = least_ticks_.value_or(0) + std::max(work - least_work_, 0.0) * Rate();
  return Clock::duration(static_cast<Clock::rep>(std::min(ticks, kLongest)));
}

void BatchCost::Record(double work, Clock::duration elapsed, Clock::time_point now) {
  const auto ticks = static_cast<double>(elapsed.count());
  if (!least_ticks_ || work < least_work_) {
    least_work_ = work;
    least_ticks_ = ticks;
  } else if (work == least_work_ || ticks < *least_ticks_) {
    UpdateEstimate(least_ticks_, ticks);
  }
  if (work < kLeastGrowth * least_work_) return;
  // A batch that beat the smallest shows that one's time to be stale, not that work is free.
  const double extra = ticks - *least_ticks_;
  UpdateEstimate(rate_, extra > 0 ? extra / (work - least_work_) : ticks / work);
  rate_measured_at_ = now;
}

}  // namespace octavo
