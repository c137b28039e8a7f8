// The threads that run every model and operator call. A free worker pulls its next batch from one
// BatchQueue, so there is no batcher thread and nothing waits while a worker is idle. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/core/batch_queue.h"
#include "server/core/job.h"

namespace octavo {

class Executor;

class WorkerPool {
 public:
  WorkerPool(const SchedulingOptions& options, int threads_per_worker);
  // Answers every job submitted so far. No call to Submit may overlap it.
  ~WorkerPool();

  // Never blocks. A job whose inputs do not suit its program, or that finds the queue full, is
  // answered before this returns.
  void Submit(std::unique_ptr<Job> job);

  // Answers a job with a failure found before it could be submitted, and counts it in the metrics.
  static void Refuse(std::unique_ptr<Job> job, absl::Status status);

  // For a request that is submitted in parts, a few at a time. Gives `whole` back if the queue has
  // room for its program, or else answers it. Conclude answers it after the last part.
  std::unique_ptr<Job> Admit(std::unique_ptr<Job> whole);
  static void Conclude(std::unique_ptr<Job> whole, const absl::Status& status);

  QueueDepth depth() const;
  // Whether no job waits or runs.
  bool idle() const;

 private:
  using Measurement = BatchQueue::Measurement;

  void Work(int threads);
  void Sweep();
  std::optional<Measurement> Serve(BatchQueue::Batch& batch, Executor& executor);
  Measurement Prepare(Jobs& jobs);
  void Enqueue(std::unique_ptr<Job> job);

  const Clock::duration max_compute_time_;
  // The working memory that a worker keeps between batches.
  const size_t most_kept_bytes_;
  mutable absl::Mutex mutex_;
  absl::CondVar wake_;
  BatchQueue queue_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  int busy_workers_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::thread> workers_;

  // The sweeper answers expired and cancelled jobs, on time even if every worker is busy.
  absl::CondVar wake_sweeper_;
  Clock::time_point next_sweep_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::max();
  std::thread sweeper_;
};

}  // namespace octavo
