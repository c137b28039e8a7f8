#include "server/core/worker_pool.h"

#include <pthread.h>

#include <limits>
#include <new>
#include <utility>

#include "graph/plan/executor.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// Observed first, so that a client who has its answer also finds it in the metrics.
void Finish(std::unique_ptr<Job> job, absl::StatusOr<JobResult> result) {
  job->times.total = Clock::now() - job->arrival;
  job->observer->OnFinish(result.status().code(), job->times);
  job->done(std::move(result));
}

absl::Status RunPreparation(Job& job) try {
  return std::exchange(job.prepare, nullptr)(job);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory while preparing the request");
}

// The jobs have one program and one signature.
std::optional<BatchQueue::Measurement> RunBatch(std::vector<std::unique_ptr<Job>>& jobs,
                                                Executor& executor) {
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
  for (size_t i = 0; i < jobs.size(); ++i) calls[i].inputs = jobs[i]->inputs;
  executor.Run(plan, calls);
  const Clock::time_point end = Clock::now();

  jobs.front()->observer->OnBatch(jobs.size());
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
}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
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

void WorkerPool::Enqueue(std::unique_ptr<Job> job, bool admitted) {
  BatchQueue::Key key;
  if (!job->prepare) {
    absl::Status status = job->program->CheckInputs(job->inputs);
    if (!status.ok()) return Finish(std::move(job), std::move(status));
    key = {job->program.get(), job->program->Signature(job->inputs)};
  }
  std::unique_lock lock(mutex_);
  if (absl::Status room = admitted ? absl::OkStatus() : queue_.CheckRoom(job->bytes());
      !room.ok()) {
    lock.unlock();
    return Finish(std::move(job), std::move(room));
  }
  queue_.Push(std::move(key), std::move(job));
  lock.unlock();
  wake_.notify_one();
}

void WorkerPool::Work(int threads) {
  pthread_setname_np(pthread_self(), "octavo-worker");
  SetKernelThreads(threads);
  Executor executor;
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    BatchQueue::Batch batch = queue_.Take();
    lock.unlock();
    const std::optional<Measurement> measurement = Serve(batch, executor);
    lock.lock();
    queue_.Complete(batch, measurement);
  }
}

std::optional<WorkerPool::Measurement> WorkerPool::Serve(BatchQueue::Batch& batch,
                                                         Executor& executor) {
  for (std::unique_ptr<Job>& job : batch.expired) {
    Finish(std::move(job), absl::DeadlineExceededError("the deadline passed in the queue"));
  }
  for (std::unique_ptr<Job>& job : batch.jobs) {
    if (job->cancelled && job->cancelled()) {
      Finish(std::move(job), absl::CancelledError("the call was cancelled in the queue"));
    }
  }
  std::erase(batch.jobs, nullptr);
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
