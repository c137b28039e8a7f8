// The scheduling policy: which waiting jobs a free worker takes next. Unless a job asks to be held,
// nothing is delayed to fill a batch, so batches form from what queued while workers were busy.
//
// Jobs wait in lanes, one for each program, and any of a lane's may share a batch. Programs get
// equal shares of the workers' time. Within a program the best priority goes first, and jobs of
// very different sizes otherwise take turns to lead a batch, which the oldest that fit then join. A
// job that is unlikely to finish by its deadline runs only if its lane has no other. The class has
// no threads and no locks, and reads time only from its clock.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/core/batch_cost.h"
#include "server/core/job.h"

namespace octavo {

struct SchedulingOptions {
  int workers = 1;
  // In requests. 1 turns merging off.
  size_t max_batch_size = 64;
  // How much longer a batch may run than the smallest of its requests would alone.
  Clock::duration batch_time_budget = std::chrono::milliseconds(40);
  // How long a request with no deadline may run. Zero is for ever.
  Clock::duration max_compute_time = std::chrono::minutes(5);
  // What one program may have waiting. The limits tighten as others queue too, so that all
  // together stay under twice as much and there is still room for one more.
  size_t max_queued_requests = 1024;
  size_t max_queued_bytes = size_t{1} << 30;
};

struct QueueDepth {
  size_t requests = 0;
  size_t bytes = 0;
};

class BatchQueue {
  struct Lane;

 public:
  struct Batch {
    Jobs jobs;
    // Expired and cancelled jobs that were met on the way.
    Jobs abandoned;
    Lane* lane = nullptr;
    size_t taken = 0;
    double work = 0;
    Clock::time_point taken_at;
  };

  // How a batch went.
  struct Measurement {
    Clock::duration elapsed{};
    // How many times its work the largest batch that saves any would have. Zero if none does.
    double useful_growth = 0;
  };

  explicit BatchQueue(const SchedulingOptions& options,
                      std::function<Clock::time_point()> clock = Clock::now)
      : options_(options), clock_(std::move(clock)) {}

  // RESOURCE_EXHAUSTED if a job of this size would pass a limit. An empty queue admits any job.
  absl::Status CheckRoom(const void* program, size_t bytes) const;
  // Jobs that still need preparing have a null `program`.
  void Push(const void* program, std::unique_ptr<Job> job);

  // Nothing if every waiting job is held. Give each batch back to Complete, with or without jobs.
  std::optional<Batch> Take();
  void Complete(const Batch& batch, const std::optional<Measurement>& measurement);

  // Removes every expired or cancelled job.
  Jobs TakeAbandoned();

  // When Take will next give a batch, and when the next job expires, or else time_point::max().
  Clock::time_point NextRelease() const;
  Clock::time_point NextDeadline() const;

  bool empty() const { return depth_.requests == 0; }
  QueueDepth depth() const { return depth_; }
  // Including idle ones, which are kept for their cost estimates.
  size_t lane_count() const { return lanes_.size(); }

 private:
  static constexpr size_t kIdleLanesKept = 1024;

  // Each holds jobs of up to four times the bytes of the one before.
  static constexpr size_t kSizeClasses = 33;

  struct Lane {
    // By priority, then oldest first.
    std::deque<std::unique_ptr<Job>> jobs;
    size_t bytes = 0;
    std::array<size_t, kSizeClasses> jobs_of_size{};
    // When a job of each size was last taken, counted in batches.
    std::array<uint64_t, kSizeClasses> last_turn{};
    uint64_t turns = 0;
    Clock::time_point held_until;
    // Jobs that workers have taken and not completed.
    size_t running = 0;
    size_t open_batches = 0;
    Clock::duration worker_time{};
    // Unknown until a batch has run.
    std::optional<double> useful_work;
    BatchCost cost;
  };

  class Allowance;
  using Filter = absl::FunctionRef<bool(const Job&)>;

  size_t MaxBatchSize(const Lane& lane) const;
  size_t BatchSize(const Lane& lane) const;
  Clock::time_point ReleaseTime(const Lane& lane) const;
  Lane* NextLane(Clock::time_point now) const;
  static const Job* FindLeader(const Lane& lane, Filter is_wanted, Clock::time_point now);
  void Fill(Batch& batch, size_t size, Filter is_wanted);
  void CountDeparture(Lane& lane, Job& job, Clock::time_point now);
  void DropIdleLanes();

  SchedulingOptions options_;
  std::function<Clock::time_point()> clock_;
  QueueDepth depth_;
  absl::flat_hash_map<const void*, std::unique_ptr<Lane>> lanes_;
  size_t drop_idle_at_ = kIdleLanesKept;
  // The lanes that have waiting jobs, longest without a turn first.
  std::vector<Lane*> waiting_;
  // A program that starts to queue is counted as having had this much, so idling earns no credit.
  Clock::duration level_{};
};

}  // namespace octavo
