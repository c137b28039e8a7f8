#include "server/core/worker_pool.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <new>
#include <utility>

#include "absl/time/time.h"
#include "graph/passes/evaluate.h"
#include "graph/plan/executor.h"
#include "kernels/parallel.h"
#include "kernels/stop.h"
#include "server/core/log.h"

namespace octavo {
namespace {

// Cancellation is polled, so this is how long a cancelled job may keep its place and its memory.
constexpr auto kSweepInterval = std::chrono::milliseconds(20);

// A worker idle for this long frees its arena, which one large request may have made huge.
constexpr auto kArenaLifetime = std::chrono::seconds(10);
// So often a busy worker frees it, if it has needed little of it since the last time.
constexpr auto kArenaReviewInterval = std::chrono::seconds(1);
// So often a busy server gives the gaps in its heaps back to the system.
constexpr auto kHeapTrimInterval = std::chrono::seconds(10);

void WaitUntil(absl::CondVar& wake, absl::Mutex& mutex, Clock::time_point time) {
  wake.WaitWithTimeout(&mutex, absl::FromChrono(time - Clock::now()));
}

// Ends a running job whose caller has gone or, if it gave no deadline, that has run too long.
class JobStop final : public Stop {
 public:
  JobStop(const Job& job, Clock::time_point start, Clock::duration limit)
      : job_(job), limit_(limit) {
    const bool has_deadline = job.caller_deadline != Clock::time_point::max();
    if (!has_deadline && limit > Clock::duration::zero()) end_ = start + limit;
  }

  absl::Status Check() const override {
    const Clock::time_point now = Clock::now();
    if (now < end_) return CheckCaller(now);
    return absl::DeadlineExceededError(absl::StrCat(
        "the request ran for ", absl::FormatDuration(absl::FromChrono(limit_)),
        ", the limit for one with no deadline; give it a deadline, or raise --max-compute-time"));
  }

  absl::Status CheckCaller(Clock::time_point now = Clock::now()) const {
    if (now >= job_.caller_deadline) {
      return absl::DeadlineExceededError("the deadline passed while it ran");
    }
    if (job_.cancelled && job_.cancelled()) {
      return absl::CancelledError("the call was cancelled while it ran");
    }
    return absl::OkStatus();
  }

 private:
  const Job& job_;
  Clock::duration limit_;
  Clock::time_point end_ = Clock::time_point::max();
};

// How far a job has come.
enum class Phase : uint8_t { kChecking, kQueuing, kRunning };

std::string_view ReasonFor(const absl::Status& status, Phase phase) {
  using enum absl::StatusCode;
  if (memory_budget::IsRefusal(status)) return "memory";
  const absl::StatusCode code = status.code();
  if (code == kCancelled || code == kDeadlineExceeded) {
    return phase == Phase::kQueuing ? "left_in_queue" : "stopped";
  }
  if (code == kResourceExhausted) return phase == Phase::kQueuing ? "queue_full" : "limit";
  if (code == kNotFound) return "unknown_target";
  if (code == kFailedPrecondition || code == kUnavailable) return "not_loaded";
  if (code == kUnimplemented) return "unsupported";
  return phase == Phase::kRunning ? "bad_data" : "bad_request";
}

// Observed first, so that a client who has its answer also finds it in the metrics.
void Finish(std::unique_ptr<Job> job, absl::StatusOr<JobResult> result, Phase phase) {
  if (result.ok() && job->encode) {
    if (absl::Status encoded = job->encode(*result); !encoded.ok()) result = std::move(encoded);
  }
  job->times.total = Clock::now() - job->arrival;
  if (job->account != nullptr) job->account->times = job->times;
  if (job->is_part) return job->done(std::move(result));
  job->observer->OnFinish(result.status().code(), job->times);
  Statistics& statistics = job->observer->statistics();
  if (result.ok()) {
    statistics.AddSuccess(job->rows, job->times.total, job->times.queue, job->times.compute);
  } else {
    statistics.AddFailure(job->times.total);
  }
  LogRequest({job->id, job->trace_id,
              job->unknown_target.empty() ? job->observer->name() : job->unknown_target,
              result.status().code(), ReasonFor(result.status(), phase), job->times});
  job->done(std::move(result));
}

void FinishAbandoned(Jobs& jobs) {
  for (std::unique_ptr<Job>& job : jobs) {
    const absl::Status status =
        job->deadline <= Clock::now()
            ? absl::DeadlineExceededError("the deadline passed in the queue")
            : absl::CancelledError("the call was cancelled in the queue");
    Finish(std::move(job), status, Phase::kQueuing);
  }
}

absl::Status RunPreparation(Job& job, const Stop& stop) try {
  const EvaluationScope scope(&stop);
  return std::exchange(job.prepare, nullptr)(job);
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

// The jobs have one program.
std::optional<BatchQueue::Measurement> RunBatch(Jobs& jobs, Executor& executor,
                                                Clock::duration max_compute_time) {
  const Clock::time_point start = Clock::now();
  const std::shared_ptr<const Program> program = jobs.front()->program;
  std::vector<JobStop> stops;
  stops.reserve(jobs.size());
  std::vector<Call> calls(jobs.size());
  uint64_t rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    calls[i].inputs = jobs[i]->inputs;
    calls[i].stop = &stops.emplace_back(*jobs[i], start, max_compute_time);
    calls[i].reply = jobs[i]->account;
    calls[i].inputs_are_checked = true;
    rows += jobs[i]->rows;
  }
  const BatchReport report = executor.Run(*program, calls);
  const Clock::duration elapsed = Clock::now() - start;

  jobs.front()->observer->OnBatch(jobs.size(), report.planning);
  jobs.front()->observer->statistics().AddBatch(rows, elapsed);
  bool all_ran = true;
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i]->times.compute += elapsed;
    // A reply that comes too late for its caller does not count as one.
    if (calls[i].status.ok()) calls[i].status = stops[i].CheckCaller();
    if (calls[i].status.ok()) {
      Finish(std::move(jobs[i]), JobResult{*calls[i].infos, std::move(calls[i].outputs)},
             Phase::kRunning);
    } else {
      all_ran = false;
      calls[i].outputs.clear();
      Finish(std::move(jobs[i]), std::move(calls[i].status), Phase::kRunning);
    }
  }
  // A request that was stopped or refused says nothing of what its work costs.
  if (!all_ran) return std::nullopt;
  return BatchQueue::Measurement{elapsed - report.planning.time,
                                 report.merges ? 1 / std::max(report.fullness, 1e-9) : 0};
}

}  // namespace

WorkerPool::WorkerPool(const SchedulingOptions& options, int threads_per_worker)
    : max_compute_time_(options.max_compute_time),
      most_kept_bytes_(memory_budget::Limit() / 4 / options.workers),
      queue_(options) {
  for (int i = 0; i < options.workers; ++i) {
    workers_.emplace_back([this, threads_per_worker] { Work(threads_per_worker); });
  }
  sweeper_ = std::thread([this] { Sweep(); });
}

WorkerPool::~WorkerPool() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.SignalAll();
  wake_sweeper_.SignalAll();
  for (std::thread& worker : workers_) worker.join();
  sweeper_.join();
}

void WorkerPool::Submit(std::unique_ptr<Job> job) {
  if (!job->is_part) job->observer->OnStart();
  Enqueue(std::move(job));
}

void WorkerPool::Refuse(std::unique_ptr<Job> job, absl::Status status) {
  job->observer->OnStart();
  Finish(std::move(job), std::move(status), Phase::kChecking);
}

std::unique_ptr<Job> WorkerPool::Admit(std::unique_ptr<Job> whole) {
  whole->observer->OnStart();
  absl::ReleasableMutexLock lock(mutex_);
  absl::Status room = queue_.CheckRoom(whole->program.get(), whole->bytes());
  lock.Release();
  if (room.ok()) return whole;
  Finish(std::move(whole), std::move(room), Phase::kQueuing);
  return nullptr;
}

void WorkerPool::Conclude(std::unique_ptr<Job> whole, const absl::Status& status) {
  Finish(std::move(whole), status.ok() ? absl::StatusOr<JobResult>(JobResult{}) : status,
         Phase::kRunning);
}

QueueDepth WorkerPool::depth() const {
  const absl::MutexLock lock(mutex_);
  return queue_.depth();
}

bool WorkerPool::idle() const {
  const absl::MutexLock lock(mutex_);
  return queue_.empty() && busy_workers_ == 0;
}

void WorkerPool::Enqueue(std::unique_ptr<Job> job) {
  const Program* program = job->prepare ? nullptr : job->program.get();
  if (program != nullptr) {
    absl::Status status = program->CheckInputs(job->inputs);
    if (!status.ok()) return Finish(std::move(job), std::move(status), Phase::kChecking);
  }
  absl::ReleasableMutexLock lock(mutex_);
  absl::Status room = job->is_part ? absl::OkStatus() : queue_.CheckRoom(program, job->bytes());
  if (!room.ok()) {
    lock.Release();
    return Finish(std::move(job), std::move(room), Phase::kQueuing);
  }
  const Clock::time_point due = std::min(job->deadline, Clock::now() + kSweepInterval);
  const bool sweep_sooner = due < next_sweep_;
  if (sweep_sooner) next_sweep_ = due;
  queue_.Push(program, std::move(job));
  lock.Release();
  wake_.Signal();
  if (sweep_sooner) wake_sweeper_.Signal();
}

void WorkerPool::Work(int threads) {
  pthread_setname_np(pthread_self(), "octavo-worker");
  SetKernelThreads(threads);
  Executor executor;
  Clock::time_point free_arena_at = Clock::time_point::max();
  Clock::time_point review_arena_at;
  const absl::MutexLock lock(mutex_);
  while (!stopping_ || !queue_.empty()) {
    if (std::optional<BatchQueue::Batch> batch = queue_.Take()) {
      ++busy_workers_;
      // This worker may have been the one that was timing a held lane.
      if (!queue_.empty()) wake_.Signal();
      mutex_.unlock();
      const std::optional<Measurement> measurement = Serve(*batch, executor);
      if (executor.bytes() > most_kept_bytes_) executor.Release();
      const Clock::time_point now = Clock::now();
      if (now >= review_arena_at) {
        executor.ReleaseUnneeded();
        review_arena_at = now + kArenaReviewInterval;
      }
      free_arena_at = now + kArenaLifetime;
      mutex_.lock();
      queue_.Complete(*batch, measurement);
      --busy_workers_;
    } else if (Clock::now() >= free_arena_at) {
      free_arena_at = Clock::time_point::max();
      mutex_.unlock();
      executor.Release();
      malloc_trim(0);
      mutex_.lock();
    } else {
      WaitUntil(wake_, mutex_, std::min(free_arena_at, queue_.NextRelease()));
    }
  }
}

void WorkerPool::Sweep() {
  pthread_setname_np(pthread_self(), "octavo-sweeper");
  Clock::time_point trim_at = Clock::now() + kHeapTrimInterval;
  const absl::MutexLock lock(mutex_);
  while (!stopping_) {
    if (const Clock::time_point due = next_sweep_; Clock::now() < due) {
      WaitUntil(wake_sweeper_, mutex_, due);
      continue;
    }
    Jobs abandoned = queue_.TakeAbandoned();
    next_sweep_ = queue_.empty() ? Clock::time_point::max()
                                 : std::min(queue_.NextDeadline(), Clock::now() + kSweepInterval);
    mutex_.unlock();
    FinishAbandoned(abandoned);
    if (Clock::now() >= trim_at) {
      malloc_trim(0);
      trim_at = Clock::now() + kHeapTrimInterval;
    }
    mutex_.lock();
  }
}

std::optional<WorkerPool::Measurement> WorkerPool::Serve(BatchQueue::Batch& batch,
                                                         Executor& executor) {
  FinishAbandoned(batch.abandoned);
  if (batch.jobs.empty()) return std::nullopt;
  if (batch.jobs.front()->prepare) return Prepare(batch.jobs);
  return RunBatch(batch.jobs, executor, max_compute_time_);
}

// Preparing several jobs in one turn saves nothing in itself, but it lets them reach their lane
// together, and so share a batch.
WorkerPool::Measurement WorkerPool::Prepare(Jobs& jobs) {
  Measurement measurement{.useful_growth = 1e9};
  for (std::unique_ptr<Job>& job : jobs) {
    const Clock::time_point start = Clock::now();
    absl::Status status = RunPreparation(*job, JobStop(*job, start, max_compute_time_));
    job->times.compute = Clock::now() - start;
    measurement.elapsed += job->times.compute;
    if (!status.ok()) {
      Finish(std::move(job), std::move(status), Phase::kChecking);
    } else if (job->program == nullptr) {
      Finish(std::move(job), JobResult{}, Phase::kRunning);
    } else {
      Enqueue(std::move(job));
    }
  }
  return measurement;
}

}  // namespace octavo
