#include "server/core/batch_queue.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace octavo {

absl::Status BatchQueue::CheckRoom(size_t bytes) const {
  if (depth_.requests >= options_.max_queued_requests) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is full, at its limit of ",
                                                     options_.max_queued_requests, " requests"));
  }
  if (!empty() && depth_.bytes + bytes > options_.max_queued_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is full: ", bytes,
                                                     " more bytes would pass its limit of ",
                                                     options_.max_queued_bytes));
  }
  return absl::OkStatus();
}

void BatchQueue::Push(Key key, std::unique_ptr<Job> job) {
  if (lanes_.size() >= drop_idle_at_) DropIdleLanes();
  const void* program = key.first;
  std::unique_ptr<Lane>& lane = lanes_[std::move(key)];
  if (lane == nullptr) lane = std::make_unique<Lane>();
  if (lane->jobs.empty()) {
    std::deque<Lane*>& turns = lane_turns_[program];
    if (turns.empty()) program_turns_.push_back(program);
    turns.push_back(lane.get());
  }
  ++depth_.requests;
  depth_.bytes += job->bytes();
  job->queued_at = clock_();
  lane->jobs.push_back(std::move(job));
}

BatchQueue::Batch BatchQueue::Take() {
  const void* program = program_turns_.front();
  program_turns_.pop_front();
  std::deque<Lane*>& turns = lane_turns_.at(program);
  Lane& lane = *turns.front();
  turns.pop_front();

  const Clock::time_point now = clock_();
  const size_t size = BatchSize(lane, now);
  Batch batch{.lane = &lane};
  while (!lane.jobs.empty() && batch.jobs.size() < size) {
    std::unique_ptr<Job> job = std::move(lane.jobs.front());
    lane.jobs.pop_front();
    --depth_.requests;
    depth_.bytes -= job->bytes();
    job->times.queue += now - job->queued_at;
    (job->deadline <= now ? batch.expired : batch.jobs).push_back(std::move(job));
  }
  batch.taken = batch.jobs.size();
  lane.running += batch.taken;
  ++lane.open_batches;

  if (!lane.jobs.empty()) turns.push_back(&lane);
  if (turns.empty()) {
    lane_turns_.erase(program);
  } else {
    program_turns_.push_back(program);
  }
  return batch;
}

void BatchQueue::Complete(const Batch& batch, const std::optional<Measurement>& measurement) {
  Lane& lane = *batch.lane;
  lane.running -= batch.taken;
  --lane.open_batches;
  if (!measurement) return;
  lane.useful_batch_size = measurement->useful_batch_size;
  lane.cost.Record(measurement->requests, measurement->elapsed, clock_());
}

size_t BatchQueue::BatchSize(const Lane& lane, Clock::time_point now) const {
  // Counting running jobs too settles a steady load into equal batches, one for each worker.
  const size_t fair_share =
      CeilDiv(static_cast<int64_t>(lane.jobs.size() + lane.running), options_.workers);
  return std::min({fair_share, options_.max_batch_size, lane.useful_batch_size,
                   lane.cost.MaxRequests(options_.batch_time_budget, now)});
}

void BatchQueue::DropIdleLanes() {
  absl::erase_if(lanes_, [](const auto& entry) {
    return entry.second->jobs.empty() && entry.second->open_batches == 0;
  });
  drop_idle_at_ = lanes_.size() + kIdleLanesKept;
}

}  // namespace octavo
