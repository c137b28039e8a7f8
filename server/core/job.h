// One request on its way through the worker pool, for a model or an operator alike.
//
//   auto job = std::make_unique<Job>();
//   job->observer = observers.ForOperator("UniformQuantize");
//   job->program = program;
//   job->inputs = ...;
//   job->done = [](absl::StatusOr<JobResult> result) { ... };
//   pool.Submit(std::move(job));
//
// A job has one owner at a time, and only that owner calls its functions, except `cancelled`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "graph/plan/program.h"
#include "kernels/tensor.h"
#include "server/core/call_account.h"
#include "server/core/observer.h"

namespace octavo {

// One entry in each for every output of the program.
struct JobResult {
  // Valid until Job::done returns.
  std::span<const TensorInfo> infos;
  // Row-major bytes, ready to move into a reply.
  std::vector<std::string> outputs;
};

struct Job {
  // Jobs with the same program may share a batch.
  std::shared_ptr<const Program> program;
  // In the order of program->inputs(). They may view the request, until `done` is called.
  std::vector<Tensor> inputs;

  // Optional work that is too slow for a network thread, such as hashing or lowering. It runs
  // first, on a worker, and may set `program` and `inputs`, after which the job queues for its
  // batch. If it leaves no program, the job ends with an empty result.
  absl::AnyInvocable<absl::Status(Job&)> prepare;
  // Memory that the request holds apart from `inputs`. It counts against the queue's limit.
  size_t other_bytes = 0;

  // Optional. Takes the result before it is counted, so that it may still fail.
  absl::AnyInvocable<absl::Status(JobResult&)> encode;
  // Required. Called exactly once, on a thread of the pool or inside Submit, and must not block.
  absl::AnyInvocable<void(absl::StatusOr<JobResult>)> done;
  // Required.
  std::shared_ptr<RequestObserver> observer;

  // The transport's, if it keeps one. It must last until `done` is called.
  CallAccount* account = nullptr;

  // A part of a request that WorkerPool::Admit took. It always finds room in the queue, and only
  // the whole is counted and logged.
  bool is_part = false;

  // For the log: the caller's names for the request, and for a target that does not exist.
  std::string id;
  std::string trace_id;
  std::string unknown_target;
  // Its size along the model's batch axis, for the statistics.
  uint64_t rows = 1;

  // Among the jobs of one program, lower numbers go first.
  uint64_t priority = std::numeric_limits<uint64_t>::max();
  // The most jobs in a batch with this one, and how long it may be held for them to arrive.
  size_t max_batch_size = std::numeric_limits<size_t>::max();
  Clock::duration queue_delay{};

  // A job that expires or is cancelled while it waits does not run.
  Clock::time_point deadline = Clock::time_point::max();
  // When its caller stops waiting, if it has said. Then, or once cancelled, a running job stops.
  Clock::time_point caller_deadline = Clock::time_point::max();
  // Quick and thread-safe, and stays true once it is.
  absl::AnyInvocable<bool() const> cancelled;

  Clock::time_point arrival = Clock::now();
  // Kept by the pool.
  RequestTimes times;
  Clock::time_point queued_at;
  size_t queued_bytes = 0;

  size_t bytes() const {
    size_t total = other_bytes;
    for (const Tensor& input : inputs) total += input.bytes();
    return total;
  }
};

using Jobs = std::vector<std::unique_ptr<Job>>;

}  // namespace octavo
