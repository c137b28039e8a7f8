#include "server/core/batch_queue.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "absl/strings/str_cat.h"
#include "tests/support/status.h"

namespace octavo {
namespace {

using std::chrono::milliseconds;
using testing::Fails;

constexpr std::array<char, 3> kPrograms{};
constexpr const void* kA = &kPrograms[0];
constexpr const void* kB = &kPrograms[1];
constexpr const void* kC = &kPrograms[2];

// A queue with a clock that moves only when told to.
struct Simulation {
  explicit Simulation(const SchedulingOptions& options = {})
      : queue(options, [this] { return now; }) {}

  void Push(const void* program, int count, const std::function<void(Job&)>& edit = nullptr) {
    for (int i = 0; i < count; ++i) {
      auto job = std::make_unique<Job>();
      job->id = std::string(
          1, static_cast<char>('a' + (static_cast<const char*>(program) - kPrograms.data())));
      if (edit) edit(*job);
      queue.Push(program, std::move(job));
    }
  }

  void Finish(const BatchQueue::Batch& batch, Clock::duration elapsed, size_t useful = 1000) {
    now += elapsed;
    if (batch.jobs.empty()) return queue.Complete(batch, std::nullopt);
    queue.Complete(batch,
                   {{elapsed, useful == 1 ? 0 : static_cast<double>(useful) / batch.jobs.size()}});
  }

  // Runs one batch, and gives its jobs' ids.
  std::string Run(Clock::duration elapsed = {}, size_t useful = 1000) {
    const BatchQueue::Batch batch = queue.Take().value();
    Finish(batch, elapsed, useful);
    std::string ids;
    for (const auto& job : batch.jobs) ids += job->id;
    return ids;
  }

  // Teaches the queue what a request alone costs.
  void Measure(const void* program, Clock::duration elapsed = {}, size_t useful = 1000) {
    Push(program, 1);
    Run(elapsed, useful);
  }

  Clock::time_point now = Clock::time_point() + std::chrono::hours(1);
  BatchQueue queue;
};

TEST(BatchQueue, NeverHoldsALoneJob) {
  Simulation sim;
  sim.Measure(kA);
  sim.Push(kA, 1);
  EXPECT_EQ(sim.Run(), "a");
  EXPECT_FALSE(sim.queue.Take());
}

TEST(BatchQueue, MergesWhatQueuedUpToTheLimit) {
  Simulation sim({.max_batch_size = 4});
  sim.Measure(kA);
  sim.Push(kA, 6);
  EXPECT_EQ(sim.Run(), "aaaa");
  EXPECT_EQ(sim.Run(), "aa");
}

// A job of that many bytes, whose id is `id`.
std::function<void(Job&)> Sized(const char* id, size_t bytes) {
  return [=](Job& job) {
    job.id = id;
    job.other_bytes = bytes;
  };
}

// Teaches the queue that a batch takes a millisecond for each byte.
void LearnRate(Simulation& sim) {
  for (const size_t bytes : {1, 10}) {
    sim.Push(kA, 1, Sized("", bytes));
    sim.Run(milliseconds(bytes));
  }
}

TEST(BatchQueue, FillsABatchWithJobsOfAnySizeThatFitItsTime) {
  Simulation sim({.batch_time_budget = milliseconds(40)});
  LearnRate(sim);
  for (const auto& [id, bytes] : {std::pair{"a", 20}, {"b", 15}, {"c", 30}, {"d", 5}, {"e", 6}}) {
    sim.Push(kA, 1, Sized(id, bytes));
  }
  EXPECT_EQ(sim.Run(milliseconds(40)), "abd");
  EXPECT_EQ(sim.Run(), "ce");
}

TEST(BatchQueue, AShortJobNeitherJoinsALongOneNorWaitsForManyOfThem) {
  Simulation sim({.batch_time_budget = milliseconds(40)});
  LearnRate(sim);
  sim.Push(kA, 50, Sized("L", 1000));
  std::string order;
  for (int i = 0; i < 3; ++i) {
    order += sim.Run(milliseconds(1000)) + " ";
    sim.Push(kA, 2, Sized("s", 10));
    order += sim.Run(milliseconds(20)) + " ";
  }
  EXPECT_EQ(order, "L ss L ss L ss ");
}

TEST(BatchQueue, ShortJobsDoNotStarveALongOne) {
  Simulation sim({.batch_time_budget = milliseconds(40)});
  LearnRate(sim);
  sim.Push(kA, 500, Sized("s", 10));
  sim.Push(kA, 1, Sized("L", 1000));
  EXPECT_EQ(sim.Run(), "L");
}

TEST(BatchQueue, SplitsABacklogBetweenWorkers) {
  Simulation sim({.workers = 2});
  sim.Measure(kA);
  sim.Push(kA, 8);
  EXPECT_EQ(sim.queue.Take()->jobs.size(), 4);
  EXPECT_EQ(sim.queue.Take()->jobs.size(), 4);
}

TEST(BatchQueue, RunsSinglyWhenMergingSavesNothing) {
  Simulation sim;
  sim.Measure(kA, {}, /*useful=*/1);
  sim.Push(kA, 3);
  EXPECT_EQ(sim.Run(), "a");
}

TEST(BatchQueue, CapsABatchByWhatExtraRequestsCost) {
  for (const auto& [pair_ms, expected] : {std::pair{200, 1}, {110, 5}, {101, 41}}) {
    Simulation sim({.batch_time_budget = milliseconds(40)});
    sim.Measure(kA, milliseconds(100));
    sim.Push(kA, 60);
    EXPECT_EQ(sim.Run(milliseconds(pair_ms)), "aa");
    EXPECT_EQ(sim.Run().size(), expected);
  }
}

TEST(BatchQueue, RecoversFromOneStalledBatch) {
  Simulation sim;
  sim.Measure(kA, milliseconds(1));
  sim.Push(kA, 100);
  sim.Run(std::chrono::seconds(4));
  EXPECT_EQ(sim.Run(milliseconds(1)), "a");
  sim.now += std::chrono::seconds(3);
  EXPECT_EQ(sim.Run(milliseconds(2)), "aa");
  EXPECT_GT(sim.Run().size(), 30);
}

TEST(BatchQueue, GivesProgramsEqualTime) {
  Simulation sim({.max_batch_size = 1});
  sim.Push(kA, 10);
  sim.Push(kB, 1000);
  std::array<int, 2> runs{};
  while (runs[0] < 5) {
    const BatchQueue::Batch batch = sim.queue.Take().value();
    const bool slow = batch.jobs.front()->id == "a";
    sim.Finish(batch, milliseconds(slow ? 100 : 1));
    ++runs[slow ? 0 : 1];
  }
  EXPECT_NEAR(runs[1], 400, 1);
}

TEST(BatchQueue, IdlingEarnsNoCredit) {
  Simulation sim({.max_batch_size = 1});
  for (int i = 0; i < 100; ++i) sim.Measure(kA, milliseconds(1));
  sim.Push(kA, 10);
  sim.Push(kB, 10);
  std::string order;
  for (int i = 0; i < 6; ++i) order += sim.Run(milliseconds(1));
  EXPECT_EQ(order, "bababa");
}

TEST(BatchQueue, AFreeWorkerPrefersAProgramThatHasNone) {
  Simulation sim({.workers = 2});
  sim.Measure(kB, milliseconds(1));
  sim.Push(kA, 5);
  EXPECT_EQ(sim.queue.Take()->jobs.front()->id, "a");
  sim.Push(kB, 1);
  EXPECT_EQ(sim.queue.Take()->jobs.front()->id, "b");
}

TEST(BatchQueue, OrdersByPriorityThenArrival) {
  Simulation sim;
  sim.Measure(kA);
  sim.Push(kA, 1);
  int arrival = 0;
  for (const uint64_t priority : {2, 1, 2, 1}) {
    sim.Push(kA, 1, [&](Job& job) {
      job.priority = priority;
      job.id = absl::StrCat(arrival++);
    });
  }
  EXPECT_EQ(sim.Run(), "1302a");
}

TEST(BatchQueue, HoldsJobsUntilTheirDelayEndsOrTheBatchIsFull) {
  const auto delayed = [](Job& job) {
    job.queue_delay = milliseconds(5);
    job.max_batch_size = 3;
  };
  Simulation sim({.workers = 2});
  sim.Push(kA, 2, delayed);
  EXPECT_FALSE(sim.queue.Take());
  EXPECT_EQ(sim.queue.NextRelease(), sim.now + milliseconds(5));
  sim.Push(kB, 1);
  EXPECT_EQ(sim.Run(), "b");
  sim.Push(kA, 2, delayed);
  EXPECT_EQ(sim.Run(), "aaa");
  EXPECT_FALSE(sim.queue.Take());
  sim.now += milliseconds(5);
  EXPECT_EQ(sim.Run(), "a");
}

TEST(BatchQueue, SetsAsideExpiredAndCancelledJobs) {
  Simulation sim;
  const auto expiring = [&](Job& job) { job.deadline = sim.now + milliseconds(5); };
  sim.Push(kA, 1, expiring);
  sim.Push(kB, 1, [](Job& job) { job.cancelled = [] { return true; }; });
  sim.Push(kA, 1);
  EXPECT_EQ(sim.queue.NextDeadline(), sim.now + milliseconds(5));
  EXPECT_EQ(sim.queue.TakeAbandoned().size(), 1);
  sim.now += milliseconds(5);
  const BatchQueue::Batch batch = sim.queue.Take().value();
  ASSERT_EQ(batch.abandoned.size(), 1);
  EXPECT_EQ(batch.abandoned.front()->times.queue, milliseconds(5));
  EXPECT_EQ(batch.jobs.size(), 1);
  EXPECT_TRUE(sim.queue.empty());
}

TEST(BatchQueue, AJobThatWouldFinishLateGoesLast) {
  Simulation sim;
  sim.Measure(kA, milliseconds(100), 1);
  sim.Push(kA, 1, [&](Job& job) {
    job.id = "late";
    job.deadline = sim.now + milliseconds(90);
  });
  sim.Push(kA, 1, [&](Job& job) { job.deadline = sim.now + milliseconds(200); });
  EXPECT_EQ(sim.Run(milliseconds(50), 1), "a");
  EXPECT_EQ(sim.Run(), "late");
}

TEST(BatchQueue, FinishesWhatItStartsInTimeAtFiveTimesItsCapacity) {
  constexpr int kBatches = 500;
  constexpr auto kRunTime = milliseconds(20);
  Simulation sim;
  int in_time = 0;
  for (int i = 0; i < kBatches; ++i) {
    sim.Push(kA, 5, [&](Job& job) { job.deadline = sim.now + milliseconds(990); });
    const BatchQueue::Batch batch = sim.queue.Take().value();
    sim.Finish(batch, kRunTime, 1);
    in_time += batch.jobs.at(0)->deadline >= sim.now ? 1 : 0;
    sim.queue.TakeAbandoned();
  }
  EXPECT_EQ(in_time, kBatches);
}

TEST(BatchQueue, AFullProgramLeavesRoomForOthers) {
  Simulation sim({.max_queued_requests = 16});
  std::vector<int> admitted;
  for (const void* program : {kA, kB, kC}) {
    admitted.push_back(0);
    for (; sim.queue.CheckRoom(program, 0).ok(); ++admitted.back()) sim.Push(program, 1);
  }
  EXPECT_EQ(admitted, (std::vector{16, 8, 4}));
}

TEST(BatchQueue, BoundsBytesButAdmitsAnyJobWhenEmpty) {
  Simulation sim({.max_queued_bytes = 100});
  EXPECT_OK(sim.queue.CheckRoom(kA, 1000));
  sim.Push(kA, 1, [](Job& job) { job.other_bytes = 60; });
  EXPECT_OK(sim.queue.CheckRoom(kA, 40));
  EXPECT_TRUE(Fails(sim.queue.CheckRoom(kA, 41), absl::StatusCode::kResourceExhausted, "100"));
}

TEST(BatchQueue, ForgetsIdleLanes) {
  Simulation sim;
  const std::vector<char> programs(5000);
  for (const char& program : programs) {
    sim.queue.Push(&program, std::make_unique<Job>());
    sim.Run();
  }
  EXPECT_LE(sim.queue.lane_count(), 1024);
}

TEST(BatchQueue, GivesEveryJobOutOnceAndIdlesOnlyWhenEmpty) {
  std::mt19937 random(1);
  Simulation sim({.workers = 3});
  std::deque<BatchQueue::Batch> running;
  size_t pushed = 0;
  size_t pushed_bytes = 0;
  size_t given_out = 0;
  size_t bytes_given_out = 0;
  const auto count = [&](const Jobs& jobs) {
    given_out += jobs.size();
    for (const auto& job : jobs) bytes_given_out += job->bytes();
  };
  for (int step = 0; step < 20000 || !sim.queue.empty(); ++step) {
    if (step < 20000) {
      const auto edit = [&](Job& job) {
        job.priority = random() % 3;
        job.other_bytes = size_t{1} << random() % 12;
        pushed_bytes += job.other_bytes;
        job.deadline = sim.now + milliseconds(random() % 50);
      };
      sim.Push(&kPrograms[random() % 3], 1, edit);
      ++pushed;
    }
    if (random() % 8 == 0) count(sim.queue.TakeAbandoned());
    if (running.size() == 3 && random() % 2) {
      sim.Finish(running.front(), milliseconds(random() % 3));
      running.pop_front();
    }
    if (running.size() < 3 && !sim.queue.empty()) {
      running.push_back(sim.queue.Take().value());
      count(running.back().jobs);
      count(running.back().abandoned);
      ASSERT_FALSE(running.back().jobs.empty() && running.back().abandoned.empty());
    }
    ASSERT_EQ(sim.queue.depth().requests, pushed - given_out);
    ASSERT_EQ(sim.queue.depth().bytes, pushed_bytes - bytes_given_out);
  }
}

}  // namespace
}  // namespace octavo
