#include "server/core/worker_pool.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <limits>
#include <new>
#include <utility>

#include "graph/plan/executor.h"
#include "kernels/parallel.h"
#include "server/core/log.h"

namespace octavo {
namespace {

// Cancellation is polled, so this is how long a cancelled job may keep its place and its memory.
constexpr auto kSweepInterval = std::chrono::milliseconds(20);

// A worker idle for this long frees its arena, which one large request may have made huge.
constexpr auto kArenaLifetime = std::chrono::seconds(10);

// With an old glibc, wait_until overflows on time_point::max() and returns without unlocking.
void WaitUntil(std::condition_variable& wake, std::unique_lock<std::mutex>& lock,
               Clock::time_point time) {
  wake.wait_until(lock, std::min(time, Clock::now() + std::chrono::hours(1)));
}

// Observed first, so that a client who has its answer also finds it in the metrics.
void Finish(std::unique_ptr<Job> job, absl::StatusOr<JobResult> result) {
  job->times.total = Clock::now() - job->arrival;
  job->observer->OnFinish(result.status().code(), job->times);
  Statistics& statistics = job->observer->statistics();
  if (result.ok()) {
    statistics.AddSuccess(job->rows, job->times.total, job->times.queue, job->times.compute);
  } else {
    statistics.AddFailure(job->times.total);
  }
  LogRequest(job->id, job->observer->name(), result.status().code(), job->times);
  job->done(std::move(result));
}

void FinishAbandoned(Jobs& jobs) {
  for (std::unique_ptr<Job>& job : jobs) {
    const absl::Status status =
        job->deadline <= Clock::now()
            ? absl::DeadlineExceededError("the deadline passed in the queue")
            : absl::CancelledError("the call was cancelled in the queue");
    Finish(std::move(job), status);
  }
}

absl::Status RunPreparation(Job& job) try {
  return std::exchange(job.prepare, nullptr)(job);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory while preparing the request");
}

// The jobs have one program and one signature.
std::optional<BatchQueue::Measurement> RunBatch(Jobs& jobs, Executor& executor) {
  const Clock::time_point start = Clock::now();
  const std::shared_ptr<const Program> program = jobs.front()->program;
  const absl::StatusOr<std::shared_ptr<const Plan>> planned =
      program->PlanFor(jobs.front()->inputs);
  const Clock::time_point planned_at = Clock::now();
  if (!planned.ok()) {
    for (std::unique_ptr<Job>& job : jobs) {
      job->times.compute += planned_at - start;
      Finish(std::move(job), planned.status());
    }
    return std::nullopt;
  }
  const Plan& plan = **planned;

  std::vector<Call> calls(jobs.size());
  uint64_t rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    calls[i].inputs = jobs[i]->inputs;
    rows += jobs[i]->rows;
  }
  executor.Run(plan, calls);
  const Clock::time_point end = Clock::now();

  jobs.front()->observer->OnBatch(jobs.size());
  jobs.front()->observer->statistics().AddBatch(rows, end - start);
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i]->times.compute += end - start;
    if (calls[i].status.ok()) {
      Finish(std::move(jobs[i]), JobResult{plan.output_infos, std::move(calls[i].outputs)});
    } else {
      Finish(std::move(jobs[i]), std::move(calls[i].status));
    }
  }
  const size_t useful_batch_size = plan.merges_requests ? plan.max_requests : 1;
  return BatchQueue::Measurement{jobs.size(), end - planned_at, useful_batch_size};
}

}  // namespace

WorkerPool::WorkerPool(const SchedulingOptions& options, int threads_per_worker) : queue_(options) {
  for (int i = 0; i < options.workers; ++i) {
    workers_.emplace_back([this, threads_per_worker] { Work(threads_per_worker); });
  }
  sweeper_ = std::thread([this] { Sweep(); });
}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  wake_sweeper_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  sweeper_.join();
}

void WorkerPool::Submit(std::unique_ptr<Job> job) {
  job->observer->OnStart();
  Enqueue(std::move(job), /*admitted=*/false);
}

void WorkerPool::Refuse(std::unique_ptr<Job> job, absl::Status status) {
  job->observer->OnStart();
  Finish(std::move(job), std::move(status));
}

QueueDepth WorkerPool::depth() const {
  const std::scoped_lock lock(mutex_);
  return queue_.depth();
}

bool WorkerPool::idle() const {
  const std::scoped_lock lock(mutex_);
  return queue_.empty() && busy_workers_ == 0;
}

void WorkerPool::Enqueue(std::unique_ptr<Job> job, bool admitted) {
  BatchQueue::Key key;
  if (!job->prepare) {
    absl::Status status = job->program->CheckInputs(job->inputs);
    if (!status.ok()) return Finish(std::move(job), std::move(status));
    key = {job->program.get(), job->program->Signature(job->inputs)};
  }
  std::unique_lock lock(mutex_);
  if (absl::Status room = admitted ? absl::OkStatus() : queue_.CheckRoom(key.first, job->bytes());
      !room.ok()) {
    lock.unlock();
    return Finish(std::move(job), std::move(room));
  }
  const Clock::time_point due = std::min(job->deadline, Clock::now() + kSweepInterval);
  const bool sweep_sooner = due < next_sweep_;
  if (sweep_sooner) next_sweep_ = due;
  queue_.Push(std::move(key), std::move(job));
  lock.unlock();
  wake_.notify_one();
  if (sweep_sooner) wake_sweeper_.notify_one();
}

void WorkerPool::Work(int threads) {
  pthread_setname_np(pthread_self(), "octavo-worker");
  SetKernelThreads(threads);
  Executor executor;
  Clock::time_point free_arena_at = Clock::time_point::max();
  std::unique_lock lock(mutex_);
  while (!stopping_ || !queue_.empty()) {
    if (std::optional<BatchQueue::Batch> batch = queue_.Take()) {
      ++busy_workers_;
      // This worker may have been the one that was timing a held lane.
      if (!queue_.empty()) wake_.notify_one();
      lock.unlock();
      const std::optional<Measurement> measurement = Serve(*batch, executor);
      free_arena_at = Clock::now() + kArenaLifetime;
      lock.lock();
      queue_.Complete(*batch, measurement);
      --busy_workers_;
    } else if (Clock::now() >= free_arena_at) {
      free_arena_at = Clock::time_point::max();
      lock.unlock();
      executor = Executor();
      malloc_trim(0);
      lock.lock();
    } else {
      WaitUntil(wake_, lock, std::min(free_arena_at, queue_.NextRelease()));
    }
  }
}

void WorkerPool::Sweep() {
  pthread_setname_np(pthread_self(), "octavo-sweeper");
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (const Clock::time_point due = next_sweep_; Clock::now() < due) {
      WaitUntil(wake_sweeper_, lock, due);
      continue;
    }
    Jobs abandoned = queue_.TakeAbandoned();
    next_sweep_ = queue_.empty() ? Clock::time_point::max()
                                 : std::min(queue_.NextDeadline(), Clock::now() + kSweepInterval);
    lock.unlock();
    FinishAbandoned(abandoned);
    lock.lock();
  }
}

std::optional<WorkerPool::Measurement> WorkerPool::Serve(BatchQueue::Batch& batch,
                                                         Executor& executor) {
  FinishAbandoned(batch.abandoned);
  if (batch.jobs.empty()) return std::nullopt;
  if (batch.jobs.front()->prepare) return Prepare(batch.jobs);
  return RunBatch(batch.jobs, executor);
}

// Preparing several jobs in one turn saves nothing in itself, but it lets them reach their lane
// together, and so share a batch.
WorkerPool::Measurement WorkerPool::Prepare(Jobs& jobs) {
  Measurement measurement{.requests = jobs.size(),
                          .useful_batch_size = std::numeric_limits<size_t>::max()};
  for (std::unique_ptr<Job>& job : jobs) {
    const Clock::time_point start = Clock::now();
    absl::Status status = RunPreparation(*job);
    job->times.compute = Clock::now() - start;
    measurement.elapsed += job->times.compute;
    if (!status.ok()) {
      Finish(std::move(job), std::move(status));
    } else if (job->program == nullptr) {
      Finish(std::move(job), JobResult{});
    } else {
      Enqueue(std::move(job), /*admitted=*/true);
    }
  }
  return measurement;
}

}  // namespace octavo
