// Polls a Stop once for each millisecond or so of work, however that work is cut up.
#pragma once

#include <cstdint>

#include "kernels/stop.h"

namespace octavo {

// For one thread.
class StopPacer {
 public:
  // A unit of work takes between a tenth of a nanosecond and a few.
  static constexpr int64_t kWorkPerPoll = int64_t{1} << 21;

  explicit StopPacer(const Stop* stop) : stop_(stop) {}

  // Counts `work` that is about to be done, and tells whether it is still wanted.
  bool Allows(int64_t work) {
    // Any piece of work costs something to set up.
    work_ += work + 64;
    if (work_ >= kWorkPerPoll) {
      work_ = 0;
      stopped_ = IsStopped(stop_);
    }
    return !stopped_;
  }

  bool stopped() const { return stopped_; }

 private:
  const Stop* stop_;
  int64_t work_ = 0;
  bool stopped_ = false;
};

}  // namespace octavo
