// Times a pool of one worker and a pool of two, in turns, on requests of mixed lengths.
//
//   worker_bench MODEL.onnx LENGTHS.npy ANSWER.npy NAME=INPUT.npy...
//
// Each input is [1, length], and a request is the start of each. LENGTHS has a row for each turn.
// Prints the seconds of both pools for each turn, as a JSON array, and saves the first output for
// the whole inputs as ANSWER. Fails unless the pools give the same bytes.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <memory>
#include <semaphore>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "kernels/errors.h"
#include "server/core/job.h"
#include "server/core/worker_pool.h"
#include "server/tools/npy.h"
#include "server/tools/workload.h"

namespace octavo {
namespace {

constexpr int kClients = 32;

struct Turn {
  double seconds = 0;
  // The first output of each request.
  std::vector<Tensor> answers;
};

// A pool with a program of its own, so that it gains nothing from what another has cached.
class Contender {
 public:
  Contender(Workload workload, int workers)
      : workload_(std::move(workload)), pool_({.workers = workers}, /*threads_per_worker=*/1) {}

  // Keeps kClients requests in flight until all have been submitted.
  absl::StatusOr<Turn> Run(std::span<const int64_t> lengths, bool keeps_answers) {
    Turn turn{.answers = std::vector<Tensor>(lengths.size())};
    std::vector<absl::Status> statuses(lengths.size());
    const Clock::time_point start = Clock::now();
    for (size_t i = 0; i < lengths.size(); ++i) {
      std::unique_ptr<Job> job = MakeJob(lengths[i]);
      job->done = [&, i](absl::StatusOr<JobResult> result) {
        statuses[i] = result.status();
        if (result.ok() && keeps_answers) {
          turn.answers[i] = Tensor::Copy(result->infos[0], result->outputs[0].data());
        }
        idle_clients_.release();
      };
      idle_clients_.acquire();
      pool_.Submit(std::move(job));
    }
    for (int i = 0; i < kClients; ++i) idle_clients_.acquire();
    turn.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    idle_clients_.release(kClients);
    for (const absl::Status& status : statuses) ABSL_RETURN_IF_ERROR(status);
    return turn;
  }

 private:
  std::unique_ptr<Job> MakeJob(int64_t length) const {
    auto job = std::make_unique<Job>();
    job->program = workload_.program;
    job->observer = observer_;
    for (const Tensor& input : workload_.inputs) {
      job->inputs.push_back(Tensor::View({input.type(), {1, length}}, input.data()));
    }
    return job;
  }

  Workload workload_;
  std::shared_ptr<RequestObserver> observer_ = std::make_shared<RequestObserver>();
  std::counting_semaphore<kClients> idle_clients_{kClients};
  WorkerPool pool_;
};

absl::Status CheckLengths(const Tensor& lengths, std::span<const Tensor> inputs) {
  if (lengths.type() != TypeOf<int64_t>() || lengths.shape().size() != 2 || lengths.count() == 0) {
    return Invalid("the lengths must be a matrix of int64");
  }
  const auto [shortest, longest] = std::ranges::minmax(lengths.values<int64_t>());
  for (const Tensor& input : inputs) {
    if (shortest < 1 || longest > input.count()) {
      return Invalid("each length must be from 1 to ", input.count());
    }
  }
  return absl::OkStatus();
}

absl::Status Race(std::span<const std::string> arguments) {
  if (arguments.size() < 4) return Invalid("needs MODEL LENGTHS ANSWER NAME=INPUT...");
  const WorkloadOptions options{.model = arguments[0],
                                .inputs = {arguments.begin() + 3, arguments.end()},
                                .makes_up_inputs = false};
  ABSL_ASSIGN_OR_RETURN(const Workload first, LoadWorkload(options));
  ABSL_ASSIGN_OR_RETURN(const Workload second, LoadWorkload(options));
  ABSL_ASSIGN_OR_RETURN(const Tensor lengths, ReadNpy(arguments[1]));
  ABSL_RETURN_IF_ERROR(CheckLengths(lengths, first.inputs));
  const auto lengths_of = [&](int64_t turn) {
    return lengths.values<int64_t>().subspan(turn * lengths.shape()[1], lengths.shape()[1]);
  };
  std::array<Contender, 2> pools{Contender(first, 1), Contender(second, 2)};

  std::vector<int64_t> checked(lengths_of(0).begin(), lengths_of(0).end());
  checked.push_back(first.inputs[0].count());
  ABSL_ASSIGN_OR_RETURN(const Turn one, pools[0].Run(checked, /*keeps_answers=*/true));
  ABSL_ASSIGN_OR_RETURN(const Turn two, pools[1].Run(checked, /*keeps_answers=*/true));
  if (one.answers != two.answers) return absl::InternalError("the pools' answers differ");
  ABSL_RETURN_IF_ERROR(WriteNpy(arguments[2], two.answers.back()));

  for (int64_t turn = 0; turn < lengths.shape()[0]; ++turn) {
    std::array<double, 2> seconds{};
    for (const int64_t pool : {turn % 2, 1 - (turn % 2)}) {
      ABSL_ASSIGN_OR_RETURN(const Turn timed,
                            pools[pool].Run(lengths_of(turn), /*keeps_answers=*/false));
      seconds[pool] = timed.seconds;
    }
    std::cout << '[' << seconds[0] << ", " << seconds[1] << "]\n";
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace octavo

int main(int argc, char** argv) {
  const absl::Status status = octavo::Race(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
