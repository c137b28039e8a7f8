// What batches of one program and signature have cost so far, and so how large the next may be.
//
// A batch of n is taken to last `alone + (n - 1) * marginal`, and only the second term is capped.
// So a model that waits on memory, whose extra requests are nearly free, gets large batches however
// long it runs, and a slow one that is bound by arithmetic runs singly.
#pragma once

#include <cstddef>
#include <optional>

#include "server/core/observer.h"

namespace octavo {

class BatchCost {
 public:
  // The most requests whose batch should last at most `budget` longer than one alone. At least 1.
  size_t MaxRequests(Clock::duration budget, Clock::time_point now) const;

  // Zero until a batch has run.
  Clock::duration Estimate(size_t requests) const;

  void Record(size_t requests, Clock::duration elapsed, Clock::time_point now);

 private:
  std::optional<Clock::duration> alone_;
  std::optional<Clock::duration> marginal_;
  Clock::time_point marginal_measured_at_;
};

}  // namespace octavo
