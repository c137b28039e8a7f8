#include "server/core/worker_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "tests/server/core/graphs.h"
#include "tests/support/status.h"

namespace octavo {
namespace {

using absl::StatusCode;
using std::chrono::milliseconds;
using testing::Fails;
using Answer = std::future<absl::StatusOr<int32_t>>;

// Asks for x + 1. An answer given twice, or never, makes the promise throw.
Answer Submit(WorkerPool& pool, int32_t x, const std::function<void(Job&)>& edit = nullptr) {
  static const auto program = Program::Create(testing::Adder(1)).value();
  std::promise<absl::StatusOr<int32_t>> promise;
  Answer answer = promise.get_future();
  auto job = std::make_unique<Job>();
  job->program = program;
  job->inputs = {Tensor::Scalar(x)};
  job->observer = std::make_shared<RequestObserver>();
  job->done = [promise = std::move(promise)](absl::StatusOr<JobResult> result) mutable {
    if (!result.ok()) return promise.set_value(result.status());
    promise.set_value(*Tensor::Copy(result->infos[0], result->outputs[0].data()).data<int32_t>());
  };
  if (edit) edit(*job);
  pool.Submit(std::move(job));
  return answer;
}

// Keeps one worker busy for as long as it lives.
class Blocker {
 public:
  explicit Blocker(WorkerPool& pool) {
    std::promise<void> started;
    std::future<void> running = started.get_future();
    Submit(pool, 0, [&](Job& job) {
      job.prepare = [started = std::move(started), released = release_.get_future()](Job&) mutable {
        started.set_value();
        released.wait();
        return absl::OkStatus();
      };
    });
    running.wait();
  }

 private:
  std::promise<void> release_;
};

TEST(WorkerPool, AnswersAbandonedJobsWhileEveryWorkerIsBusy) {
  WorkerPool pool({}, 1);
  const Blocker blocker(pool);
  std::atomic<bool> cancelled = false;
  Answer cancel =
      Submit(pool, 0, [&](Job& job) { job.cancelled = [&] { return cancelled.load(); }; });
  Answer expire = Submit(pool, 0, [](Job& job) { job.deadline = job.arrival + milliseconds(2); });
  EXPECT_TRUE(Fails(expire.get(), StatusCode::kDeadlineExceeded, "queue"));
  cancelled = true;
  EXPECT_TRUE(Fails(cancel.get(), StatusCode::kCancelled, "queue"));
  EXPECT_FALSE(pool.idle());
}

TEST(WorkerPool, CountsAndLimitsARequestInPartsAsOne) {
  WorkerPool pool({.max_queued_requests = 1}, 1);
  const auto observer = std::make_shared<RequestObserver>();
  absl::Status answer;
  const auto admit = [&] {
    auto whole = std::make_unique<Job>();
    whole->observer = observer;
    whole->done = [&](const absl::StatusOr<JobResult>& result) { answer = result.status(); };
    return pool.Admit(std::move(whole));
  };
  std::unique_ptr<Job> whole = admit();
  ASSERT_NE(whole, nullptr);
  std::vector<Answer> parts;
  {
    const Blocker blocker(pool);
    for (int x = 0; x < 3; ++x) {
      parts.push_back(Submit(pool, x, [&](Job& job) {
        job.is_part = true;
        job.observer = observer;
      }));
    }
    EXPECT_EQ(admit(), nullptr);
    EXPECT_TRUE(Fails(answer, StatusCode::kResourceExhausted, "queue is full"));
  }
  for (int x = 0; x < 3; ++x) EXPECT_EQ(parts[x].get().value(), x + 1);
  WorkerPool::Conclude(std::move(whole), absl::OkStatus());
  EXPECT_TRUE(answer.ok());
  EXPECT_EQ(observer->statistics().Read().successes.count, 1);
}

TEST(WorkerPool, RefusesBeforeSubmitReturns) {
  WorkerPool pool({.max_queued_requests = 1}, 1);
  const Blocker blocker(pool);
  Submit(pool, 0);
  Answer full = Submit(pool, 0);
  ASSERT_EQ(full.wait_for(milliseconds(0)), std::future_status::ready);
  EXPECT_TRUE(Fails(full.get(), StatusCode::kResourceExhausted, "full"));
}

TEST(WorkerPool, AnswersHeldJobsBeforeItEnds) {
  Answer answer;
  {
    WorkerPool pool({.workers = 2}, 1);
    answer = Submit(pool, 1, [](Job& job) { job.queue_delay = milliseconds(20); });
  }
  EXPECT_EQ(answer.get().value(), 2);
}

TEST(WorkerPool, GivesEachOfManyConcurrentJobsItsOwnAnswer) {
  WorkerPool pool({.workers = 3, .max_queued_requests = 10000}, 1);
  std::vector<std::jthread> clients;
  for (int client = 0; client < 4; ++client) {
    clients.emplace_back([&pool] {
      std::vector<Answer> answers;
      for (int x = 0; x < 500; ++x) {
        answers.push_back(Submit(pool, x, [x](Job& job) {
          job.priority = x % 3;
          if (x % 5 == 0) job.deadline = job.arrival + std::chrono::microseconds(x);
          if (x % 7 == 0) job.prepare = [](Job&) { return absl::OkStatus(); };
        }));
      }
      for (int x = 0; x < 500; ++x) {
        const absl::StatusOr<int32_t> y = answers[x].get();
        if (x % 5 == 0 && absl::IsDeadlineExceeded(y.status())) continue;
        EXPECT_EQ(y.value_or(-1), x + 1);
      }
    });
  }
}

}  // namespace
}  // namespace octavo
