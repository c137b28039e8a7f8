// The scheduling policy: which waiting jobs a free worker takes next. Unless a job asks to be held,
// nothing is delayed to fill a batch, so batches form from what queued while workers were busy.
//
// Jobs wait in lanes, one for each program and signature. Programs get equal shares of the workers'
// time. Within a program the best priority goes first, and lanes otherwise take turns. A job that
// is unlikely to finish by its deadline runs only if its lane has no other. The class has no
// threads and no locks, and reads time only from its clock.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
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
  // How much longer a batch may run than one of its requests would alone.
  Clock::duration batch_time_budget = std::chrono::milliseconds(40);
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
  // A program's identity, and a signature. Jobs that still need preparing share the default key.
  using Key = std::pair<const void*, std::string>;

  struct Batch {
    Jobs jobs;
    // Expired and cancelled jobs that were met on the way.
    Jobs abandoned;
    Lane* lane = nullptr;
    size_t taken = 0;
    Clock::time_point taken_at;
  };

  // How a batch went.
  struct Measurement {
    size_t requests = 0;
    Clock::duration elapsed{};
    // The largest batch that saves any work.
    size_t useful_batch_size = 1;
  };

  explicit BatchQueue(const SchedulingOptions& options,
                      std::function<Clock::time_point()> clock = Clock::now)
      : options_(options), clock_(std::move(clock)) {}

  // RESOURCE_EXHAUSTED if a job of this size would pass a limit. An empty queue admits any job.
  absl::Status CheckRoom(const void* program, size_t bytes) const;
  // Never refuses, so that a job once admitted can come back after it has been prepared.
  void Push(Key key, std::unique_ptr<Job> job);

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

  // What one program holds and has had.
  struct Share {
    QueueDepth depth;
    size_t open_batches = 0;
    Clock::duration worker_time{};
  };

  struct Lane {
    Share* share = nullptr;
    // By priority, then oldest first.
    std::deque<std::unique_ptr<Job>> jobs;
    Clock::time_point held_until;
    // Jobs that workers have taken and not completed.
    size_t running = 0;
    size_t open_batches = 0;
    // Unknown until a batch has run.
    std::optional<size_t> useful_batch_size;
    BatchCost cost;
  };

  size_t MaxBatchSize(const Lane& lane) const;
  size_t BatchSize(const Lane& lane, Clock::time_point now) const;
  Clock::time_point ReleaseTime(const Lane& lane) const;
  Lane* NextLane(Clock::time_point now) const;
  void Fill(Batch& batch, size_t size, absl::FunctionRef<bool(const Job&)> is_wanted);
  void CountDeparture(Lane& lane, Job& job, Clock::time_point now);
  void DropIdleLanes();

  SchedulingOptions options_;
  std::function<Clock::time_point()> clock_;
  QueueDepth depth_;
  absl::flat_hash_map<const void*, std::unique_ptr<Share>> shares_;
  absl::flat_hash_map<Key, std::unique_ptr<Lane>> lanes_;
  size_t drop_idle_at_ = kIdleLanesKept;
  // The lanes that have waiting jobs, longest without a turn first.
  std::vector<Lane*> waiting_;
  // A program that starts to queue is counted as having had this much, so idling earns no credit.
  Clock::duration level_{};
};

}  // namespace octavo
