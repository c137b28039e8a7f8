#include "server/core/batch_queue.h"

#include <algorithm>
#include <bit>
#include <cmath>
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

double WorkOf(const Job& job) { return static_cast<double>(std::max<size_t>(job.queued_bytes, 1)); }

size_t SizeClassOf(const Job& job) { return (std::bit_width(job.queued_bytes) + 1) / 2; }

// How many jobs too large for a batch are passed over in search of smaller ones.
constexpr int kMostPassedOver = 64;

}  // namespace

// Which further jobs a batch has room for.
class BatchQueue::Allowance {
 public:
  Allowance(const Lane& lane, const Job& leader, Clock::duration budget, Clock::time_point now)
      : total_(WorkOf(leader)),
        smallest_(total_),
        extra_work_(lane.cost.WorkWithin(budget)),
        useful_work_(lane.useful_work.value_or(HUGE_VAL)),
        needs_test_(lane.cost.NeedsTest(now)) {}

  size_t count() const { return count_; }

  bool TryAdd(const Job& job) {
    const double work = WorkOf(job);
    const double smallest = std::min(smallest_, work);
    const bool is_second = count_ == 1 && useful_work_ > 0;
    const bool is_test = needs_test_ && is_second && total_ + work <= 3 * smallest;
    if ((total_ + work > useful_work_ && !is_second) ||
        (total_ + work - smallest > extra_work_ && !is_test)) {
      return false;
    }
    total_ += work;
    smallest_ = smallest;
    ++count_;
    return true;
  }

 private:
  size_t count_ = 1;
  double total_;
  double smallest_;
  const double extra_work_;
  const double useful_work_;
  const bool needs_test_;
};

absl::Status BatchQueue::CheckRoom(const void* program, size_t bytes) const {
  const auto lane = lanes_.find(program);
  const QueueDepth own = lane == lanes_.end()
                             ? QueueDepth{}
                             : QueueDepth{lane->second->jobs.size(), lane->second->bytes};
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

void BatchQueue::Push(const void* program, std::unique_ptr<Job> job) {
  if (lanes_.size() >= drop_idle_at_) DropIdleLanes();
  std::unique_ptr<Lane>& lane = lanes_[program];
  if (lane == nullptr) lane = std::make_unique<Lane>();

  job->queued_at = clock_();
  job->queued_bytes = job->bytes();
  if (lane->jobs.empty()) {
    lane->worker_time = std::max(lane->worker_time, level_);
    lane->held_until = job->queued_at + job->queue_delay;
    waiting_.push_back(lane.get());
  }
  ++depth_.requests;
  depth_.bytes += job->queued_bytes;
  lane->bytes += job->queued_bytes;
  ++lane->jobs_of_size[SizeClassOf(*job)];
  const auto place = std::ranges::upper_bound(lane->jobs, job->priority, {}, &Job::priority);
  lane->jobs.insert(place, std::move(job));
}

std::optional<BatchQueue::Batch> BatchQueue::Take() {
  const Clock::time_point now = clock_();
  Lane* lane = NextLane(now);
  if (lane == nullptr) return std::nullopt;

  const size_t size = BatchSize(*lane);
  Batch batch{.lane = lane, .taken_at = now};
  ++lane->turns;
  const double mean_work =
      std::max(static_cast<double>(lane->bytes) / static_cast<double>(lane->jobs.size()), 1.0);
  const double likely_work =
      std::min({mean_work * static_cast<double>(std::min(size, lane->jobs.size())),
                mean_work + lane->cost.WorkWithin(options_.batch_time_budget),
                lane->useful_work.value_or(0)});
  // Taken strictly in order, every job of an overload would start just before its deadline.
  Fill(batch, size, [&](const Job& job) {
    return job.deadline == Clock::time_point::max() ||
           !IsLate(job, lane->cost.Estimate(std::max(likely_work, WorkOf(job))), now);
  });
  if (batch.jobs.empty()) Fill(batch, size, [](const Job&) { return true; });
  batch.taken = batch.jobs.size();
  lane->running += batch.taken;
  ++lane->open_batches;

  level_ = lane->worker_time;
  for (const Lane* other : waiting_) level_ = std::min(level_, other->worker_time);
  std::erase(waiting_, lane);
  if (!lane->jobs.empty()) {
    lane->held_until = lane->jobs.front()->queued_at + lane->jobs.front()->queue_delay;
    waiting_.push_back(lane);
  }
  return batch;
}

// The oldest job of the best priority, and of the size that has gone longest without a turn. So
// however many long jobs wait, a short one waits for one batch of each other size at most.
const Job* BatchQueue::FindLeader(const Lane& lane, Filter is_wanted, Clock::time_point now) {
  uint64_t earliest = lane.turns;
  for (size_t size = 0; size < kSizeClasses && lane.jobs.size() > 1; ++size) {
    if (lane.jobs_of_size[size] > 0) earliest = std::min(earliest, lane.last_turn[size]);
  }
  const Job* leader = nullptr;
  const auto turn_of = [&](const Job& job) { return lane.last_turn[SizeClassOf(job)]; };
  for (const std::unique_ptr<Job>& job : lane.jobs) {
    if (leader != nullptr) {
      if (turn_of(*leader) == earliest || job->priority != leader->priority) break;
      if (turn_of(*job) >= turn_of(*leader)) continue;
    }
    if (is_wanted(*job) && !IsAbandoned(*job, now)) leader = job.get();
  }
  return leader;
}

void BatchQueue::Fill(Batch& batch, size_t size, Filter is_wanted) {
  Lane& lane = *batch.lane;
  const Clock::time_point now = batch.taken_at;
  const Job* leader = FindLeader(lane, is_wanted, now);
  std::optional<Allowance> allowance;
  if (leader != nullptr) allowance.emplace(lane, *leader, options_.batch_time_budget, now);
  int passed_over = 0;
  const auto has_room = [&] {
    return allowance && allowance->count() < size && passed_over < kMostPassedOver;
  };
  auto job = lane.jobs.begin();
  for (; job != lane.jobs.end() && (!allowance || leader != nullptr || has_room()); ++job) {
    if (job->get() == leader) {
      leader = nullptr;
    } else if (IsAbandoned(**job, now)) {
      CountDeparture(lane, **job, now);
      batch.abandoned.push_back(std::move(*job));
      continue;
    } else if (!has_room() || !is_wanted(**job)) {
      continue;
    } else if (!allowance->TryAdd(**job)) {
      ++passed_over;
      continue;
    }
    CountDeparture(lane, **job, now);
    lane.last_turn[SizeClassOf(**job)] = lane.turns;
    batch.work += WorkOf(**job);
    batch.jobs.push_back(std::move(*job));
  }
  lane.jobs.erase(std::remove(lane.jobs.begin(), job, nullptr), job);
}

void BatchQueue::Complete(const Batch& batch, const std::optional<Measurement>& measurement) {
  const Clock::time_point now = clock_();
  Lane& lane = *batch.lane;
  lane.running -= batch.taken;
  --lane.open_batches;
  lane.worker_time += now - batch.taken_at;
  if (!measurement) return;
  lane.useful_work = batch.work * measurement->useful_growth;
  lane.cost.Record(batch.work, measurement->elapsed, now);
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

size_t BatchQueue::BatchSize(const Lane& lane) const {
  // Jobs that were held in order to share a batch are not spread over the workers again.
  const bool held = lane.jobs.front()->queue_delay > Clock::duration::zero();
  if (!lane.useful_work) return held ? MaxBatchSize(lane) : 1;
  if (*lane.useful_work == 0) return 1;
  // Counting running jobs too settles a steady load into equal batches, one for each worker.
  const size_t fair_share =
      CeilDiv(static_cast<int64_t>(lane.jobs.size() + lane.running), held ? 1 : options_.workers);
  return std::min(fair_share, MaxBatchSize(lane));
}

Clock::time_point BatchQueue::ReleaseTime(const Lane& lane) const {
  return lane.jobs.size() >= MaxBatchSize(lane) ? Clock::time_point() : lane.held_until;
}

BatchQueue::Lane* BatchQueue::NextLane(Clock::time_point now) const {
  // A running batch has not been charged yet, so programs on fewer workers come first.
  const auto usage = [](const Lane* lane) {
    return std::tie(lane->open_batches, lane->worker_time);
  };
  Lane* next = nullptr;
  for (Lane* lane : waiting_) {
    if (ReleaseTime(*lane) > now) continue;
    if (next == nullptr || usage(lane) < usage(next)) next = lane;
  }
  return next;
}

void BatchQueue::CountDeparture(Lane& lane, Job& job, Clock::time_point now) {
  --depth_.requests;
  depth_.bytes -= job.queued_bytes;
  lane.bytes -= job.queued_bytes;
  --lane.jobs_of_size[SizeClassOf(job)];
  job.times.queue += now - job.queued_at;
}

void BatchQueue::DropIdleLanes() {
  absl::erase_if(lanes_, [](const auto& entry) {
    return entry.second->jobs.empty() && entry.second->open_batches == 0;
  });
  drop_idle_at_ = lanes_.size() + kIdleLanesKept;
}

}  // namespace octavo
