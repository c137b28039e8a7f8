// Running totals for one model version, as Triton's statistics extension counts them. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace octavo {

class Statistics {
 public:
  using Duration = std::chrono::nanoseconds;

  struct Sum {
    uint64_t count = 0;
    uint64_t nanoseconds = 0;

    void Add(Duration time);
  };

  struct Totals {
    std::chrono::system_clock::time_point last_request;
    Sum failures;
    // These four count only requests that succeeded.
    Sum successes;
    Sum queue;
    Sum compute;
    uint64_t rows = 0;
    uint64_t batches = 0;
    // Only so many different sizes are kept, since requests choose them.
    std::map<uint64_t, Sum> batches_by_rows;
  };

  void AddSuccess(uint64_t rows, Duration total, Duration queue, Duration compute);
  void AddFailure(Duration total);
  void AddBatch(uint64_t rows, Duration compute);
  Totals Read() const;

 private:
  mutable absl::Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace octavo
