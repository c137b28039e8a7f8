// What batches of one program have cost so far, and so how large the next may be.
//
// Work is measured in bytes of input. A batch is taken to last as long as the smallest yet seen,
// plus a rate for each further byte. So a model that waits on memory, whose extra requests are
// nearly free, gets large batches however long it runs, and a slow one bound by arithmetic runs
// singly.
#pragma once

#include <optional>

#include "server/core/observer.h"

namespace octavo {

class BatchCost {
 public:
  // How much more work makes a batch last `budget` longer.
  double WorkWithin(Clock::duration budget) const;

  // Requests that run singly may say nothing of the rate, so one stalled batch could end batching
  // for good. A rate that is old, or missing, has to be tested with a batch of two.
  bool NeedsTest(Clock::time_point now) const;

  // Zero until a batch has run.
  Clock::duration Estimate(double work) const;

  void Record(double work, Clock::duration elapsed, Clock::time_point now);

 private:
  // In ticks of the clock for each unit of work.
  double Rate() const;

  double least_work_ = 0;
  std::optional<double> least_ticks_;
  std::optional<double> rate_;
  Clock::time_point rate_measured_at_;
};

}  // namespace octavo
