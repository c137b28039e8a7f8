#include "server/core/batch_cost.h"

#include <algorithm>

namespace octavo {
namespace {

// Requests that run singly say nothing of the marginal cost, so one stalled batch could end
// batching for good. An estimate this old is therefore tested again, with a batch of two.
constexpr auto kEstimateLifetime = std::chrono::seconds(2);

// Interference only ever adds time, so a lower sample is trusted at once.
void Update(std::optional<Clock::duration>& estimate, Clock::duration sample) {
  estimate = estimate && sample > *estimate ? *estimate + (sample - *estimate) / 4 : sample;
}

}  // namespace

size_t BatchCost::MaxRequests(Clock::duration budget, Clock::time_point now) const {
  if (!alone_) return 1;
  const size_t extra = budget / std::max(marginal_.value_or(*alone_), Clock::duration(1));
  const bool needs_test = !marginal_ || now - marginal_measured_at_ >= kEstimateLifetime;
  return 1 + std::max<size_t>(extra, needs_test ? 1 : 0);
}

Clock::duration BatchCost::Estimate(size_t requests) const {
  const Clock::duration alone = alone_.value_or(Clock::duration::zero());
  return alone + (static_cast<Clock::rep>(requests) - 1) * marginal_.value_or(alone);
}

void BatchCost::Record(size_t requests, Clock::duration elapsed, Clock::time_point now) {
  if (requests == 1 || !alone_ || elapsed < *alone_) Update(alone_, elapsed);
  if (requests == 1) return;
  // A batch that beat the time alone shows that time to be stale, not that requests are free.
  const auto count = static_cast<Clock::rep>(requests);
  const Clock::duration extra = elapsed - alone_.value_or(elapsed);
  Update(marginal_, extra > Clock::duration::zero() ? extra / (count - 1) : elapsed / count);
  marginal_measured_at_ = now;
}

}  // namespace octavo
