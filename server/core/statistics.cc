#include "server/core/statistics.h"

namespace octavo {
namespace {

constexpr size_t kMaxBatchSizes = 1024;

}  // namespace

void Statistics::Sum::Add(Duration time) {
  ++count;
  nanoseconds += time.count();
}

void Statistics::AddSuccess(uint64_t rows, Duration total, Duration queue, Duration compute) {
  const absl::MutexLock lock(mutex_);
  totals_.last_request = std::chrono::system_clock::now();
  totals_.successes.Add(total);
  totals_.queue.Add(queue);
  totals_.compute.Add(compute);
  totals_.rows += rows;
}

void Statistics::AddFailure(Duration total) {
  const absl::MutexLock lock(mutex_);
  totals_.last_request = std::chrono::system_clock::now();
  totals_.failures.Add(total);
}

void Statistics::AddBatch(uint64_t rows, Duration compute) {
  const absl::MutexLock lock(mutex_);
  ++totals_.batches;
  std::map<uint64_t, Sum>& sizes = totals_.batches_by_rows;
  if (sizes.size() < kMaxBatchSizes || sizes.contains(rows)) sizes[rows].Add(compute);
}

Statistics::Totals Statistics::Read() const {
  const absl::MutexLock lock(mutex_);
  return totals_;
}

}  // namespace octavo
