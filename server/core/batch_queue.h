// The scheduling policy: which waiting jobs a free worker takes next. It never delays a job to fill
// a batch, so batches form only from what queued while the workers were busy.
//
// Jobs wait in lanes, one for each program and signature. Programs take turns, and so do the lanes
// of one program. The class has no threads and no locks, and reads time only from its clock.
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
    // Oldest first.
    std::vector<std::unique_ptr<Job>> jobs;
    // Jobs met on the way whose deadline had passed.
    std::vector<std::unique_ptr<Job>> expired;
    Lane* lane = nullptr;
    size_t taken = 0;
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
  absl::Status CheckRoom(size_t bytes) const;
  // Never refuses, so that a job once admitted can come back after it has been prepared.
  void Push(Key key, std::unique_ptr<Job> job);

  // The queue must not be empty. Give every batch back to Complete, with or without its jobs.
  Batch Take();
  void Complete(const Batch& batch, const std::optional<Measurement>& measurement);

  bool empty() const { return depth_.requests == 0; }
  QueueDepth depth() const { return depth_; }
  // Including idle ones, which are kept for their cost estimates.
  size_t lane_count() const { return lanes_.size(); }

 private:
  static constexpr size_t kIdleLanesKept = 1024;

  struct Lane {
    std::deque<std::unique_ptr<Job>> jobs;
    // Jobs that workers have taken and not completed.
    size_t running = 0;
    size_t open_batches = 0;
    size_t useful_batch_size = 1;
    BatchCost cost;
  };

  size_t BatchSize(const Lane& lane, Clock::time_point now) const;
  void DropIdleLanes();

  SchedulingOptions options_;
  std::function<Clock::time_point()> clock_;
  QueueDepth depth_;
  absl::flat_hash_map<Key, std::unique_ptr<Lane>> lanes_;
  size_t drop_idle_at_ = kIdleLanesKept;
  // The programs that have waiting jobs and, for each, its lanes that do. Next turn first.
  std::deque<const void*> program_turns_;
  absl::flat_hash_map<const void*, std::deque<Lane*>> lane_turns_;
};

}  // namespace octavo
