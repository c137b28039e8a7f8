#include "server/core/batch_queue.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"

namespace octavo {
namespace {

bool IsAbandoned(const Job& job, Clock::time_point now) {
  return job.deadline <= now || (job.cancelled && job.cancelled());
}

// The margins are for a batch that runs long, and for the network, which is slow when queues are.
bool IsLate(const Job& job, Clock::duration run_time, Clock::time_point now) {
  return job.deadline < now + run_time * 3 / 2 + (now - job.queued_at) / 4;
}

}  // namespace

absl::Status BatchQueue::CheckRoom(const void* program, size_t bytes) const {
  const auto share = shares_.find(program);
  const QueueDepth own = share == shares_.end() ? QueueDepth{} : share->second->depth;
  if ((own.requests + depth_.requests) / 2 >= options_.max_queued_requests) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is full, at its limit of ",
                                                     options_.max_queued_requests, " requests"));
  }
  if (!empty() && (own.bytes + depth_.bytes) / 2 + bytes > options_.max_queued_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is full: ", bytes,
                                                     " more bytes would pass its limit of ",
                                                     options_.max_queued_bytes));
  }
  return absl::OkStatus();
}

void BatchQueue::Push(Key key, std::unique_ptr<Job> job) {
  if (lanes_.size() >= drop_idle_at_) DropIdleLanes();
  std::unique_ptr<Share>& share = shares_[key.first];
  if (share == nullptr) share = std::make_unique<Share>();
  std::unique_ptr<Lane>& lane = lanes_[std::move(key)];
  if (lane == nullptr) lane = std::make_unique<Lane>(share.get());

  job->queued_at = clock_();
  if (share->depth.requests == 0) share->worker_time = std::max(share->worker_time, level_);
  if (lane->jobs.empty()) {
    lane->held_until = job->queued_at + job->queue_delay;
    waiting_.push_back(lane.get());
  }
  for (QueueDepth* depth : {&depth_, &share->depth}) {
    ++depth->requests;
    depth->bytes += job->bytes();
  }
  const auto place = std::ranges::upper_bound(lane->jobs, job->priority, {}, &Job::priority);
  lane->jobs.insert(place, std::move(job));
}

std::optional<BatchQueue::Batch> BatchQueue::Take() {
  const Clock::time_point now = clock_();
  Lane* lane = NextLane(now);
  if (lane == nullptr) return std::nullopt;

  const size_t size = BatchSize(*lane, now);
  Batch batch{.lane = lane, .taken_at = now};
  // Taken strictly in order, every job of an overload would start just before its deadline.
  const Clock::duration run_time = lane->cost.Estimate(std::min(size, lane->jobs.size()));
  Fill(batch, size, [&](const Job& job) { return !IsLate(job, run_time, now); });
  if (batch.jobs.empty()) Fill(batch, size, [](const Job&) { return true; });
  batch.taken = batch.jobs.size();
  lane->running += batch.taken;
  ++lane->open_batches;
  ++lane->share->open_batches;

  level_ = lane->share->worker_time;
  for (const Lane* other : waiting_) level_ = std::min(level_, other->share->worker_time);
  std::erase(waiting_, lane);
  if (!lane->jobs.empty()) {
    lane->held_until = lane->jobs.front()->queued_at + lane->jobs.front()->queue_delay;
    waiting_.push_back(lane);
  }
  return batch;
}

void BatchQueue::Fill(Batch& batch, size_t size, absl::FunctionRef<bool(const Job&)> is_wanted) {
  std::deque<std::unique_ptr<Job>>& jobs = batch.lane->jobs;
  auto job = jobs.begin();
  for (; job != jobs.end() && batch.jobs.size() < size; ++job) {
    if ((*job)->deadline > batch.taken_at && !is_wanted(**job)) continue;
    CountDeparture(*batch.lane, **job, batch.taken_at);
    Jobs& destination = IsAbandoned(**job, batch.taken_at) ? batch.abandoned : batch.jobs;
    destination.push_back(std::move(*job));
  }
  jobs.erase(std::remove(jobs.begin(), job, nullptr), job);
}

void BatchQueue::Complete(const Batch& batch, const std::optional<Measurement>& measurement) {
  const Clock::time_point now = clock_();
  Lane& lane = *batch.lane;
  lane.running -= batch.taken;
  --lane.open_batches;
  --lane.share->open_batches;
  lane.share->worker_time += now - batch.taken_at;
  if (!measurement) return;
  lane.useful_batch_size = measurement->useful_batch_size;
  lane.cost.Record(measurement->requests, measurement->elapsed, now);
}

Jobs BatchQueue::TakeAbandoned() {
  const Clock::time_point now = clock_();
  Jobs abandoned;
  for (Lane* lane : waiting_) {
    for (std::unique_ptr<Job>& job : lane->jobs) {
      if (!IsAbandoned(*job, now)) continue;
      CountDeparture(*lane, *job, now);
      abandoned.push_back(std::move(job));
    }
    std::erase(lane->jobs, nullptr);
  }
  std::erase_if(waiting_, [](const Lane* lane) { return lane->jobs.empty(); });
  return abandoned;
}

Clock::time_point BatchQueue::NextRelease() const {
  Clock::time_point next = Clock::time_point::max();
  for (const Lane* lane : waiting_) next = std::min(next, ReleaseTime(*lane));
  return next;
}

Clock::time_point BatchQueue::NextDeadline() const {
  Clock::time_point next = Clock::time_point::max();
  for (const Lane* lane : waiting_) {
    for (const std::unique_ptr<Job>& job : lane->jobs) next = std::min(next, job->deadline);
  }
  return next;
}

size_t BatchQueue::MaxBatchSize(const Lane& lane) const {
  return std::min(options_.max_batch_size, lane.jobs.front()->max_batch_size);
}

size_t BatchQueue::BatchSize(const Lane& lane, Clock::time_point now) const {
  // Jobs that were held in order to share a batch are not spread over the workers again.
  const bool held = lane.jobs.front()->queue_delay > Clock::duration::zero();
  if (!lane.useful_batch_size) return held ? MaxBatchSize(lane) : 1;
  // Counting running jobs too settles a steady load into equal batches, one for each worker.
  const size_t fair_share =
      CeilDiv(static_cast<int64_t>(lane.jobs.size() + lane.running), held ? 1 : options_.workers);
  return std::min({fair_share, MaxBatchSize(lane), *lane.useful_batch_size,
                   lane.cost.MaxRequests(options_.batch_time_budget, now)});
}

Clock::time_point BatchQueue::ReleaseTime(const Lane& lane) const {
  return lane.jobs.size() >= MaxBatchSize(lane) ? Clock::time_point() : lane.held_until;
}

BatchQueue::Lane* BatchQueue::NextLane(Clock::time_point now) const {
  // A running batch has not been charged yet, so programs on fewer workers come first.
  const auto usage = [](const Lane* lane) {
    return std::tie(lane->share->open_batches, lane->share->worker_time);
  };
  Lane* next = nullptr;
  for (Lane* lane : waiting_) {
    if (ReleaseTime(*lane) > now) continue;
    if (next == nullptr ||
        (lane->share == next->share ? lane->jobs.front()->priority < next->jobs.front()->priority
                                    : usage(lane) < usage(next))) {
      next = lane;
    }
  }
  return next;
}

void BatchQueue::CountDeparture(Lane& lane, Job& job, Clock::time_point now) {
  for (QueueDepth* depth : {&depth_, &lane.share->depth}) {
    --depth->requests;
    depth->bytes -= job.bytes();
  }
  job.times.queue += now - job.queued_at;
}

// An idle program has only idle lanes, so no lane outlives its share.
void BatchQueue::DropIdleLanes() {
  absl::erase_if(lanes_, [](const auto& entry) {
    return entry.second->jobs.empty() && entry.second->open_batches == 0;
  });
  absl::erase_if(shares_, [](const auto& entry) {
    return entry.second->depth.requests == 0 && entry.second->open_batches == 0;
  });
  drop_idle_at_ = lanes_.size() + kIdleLanesKept;
}

}  // namespace octavo
