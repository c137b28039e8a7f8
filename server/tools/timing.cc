#include "server/tools/timing.h"

#include <algorithm>
#include <chrono>
#include <latch>
#include <thread>

#include "graph/plan/executor.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

constexpr size_t kLeastBatches = 3;
// Bounds the samples of a tiny model; later batches still count towards the rate.
constexpr size_t kMostSamples = 10'000;

struct Samples {
  absl::Status status;
  int64_t batches = 0;
  double seconds = 0;
  std::vector<double> batch_seconds;
  // By step, then by batch.
  std::vector<std::vector<double>> step_seconds;
};

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

Samples RunWorker(const Workload& workload, const Setting& setting, double seconds,
                  bool times_steps, std::latch& warm) {
  SetKernelThreads(setting.threads);
  const auto plan = PlanWorkload(workload);
  Executor executor;
  std::vector<Call> calls(setting.batch, Call{workload.inputs});
  if (plan.ok()) executor.Run(**plan, calls);
  warm.arrive_and_wait();
  Samples samples{.status = plan.ok() ? calls.front().status : plan.status()};
  if (!samples.status.ok()) return samples;

  using Clock = std::chrono::steady_clock;
  std::vector<double> steps(times_steps ? (*plan)->steps.size() : 0);
  samples.step_seconds.resize(steps.size());
  while (samples.seconds < seconds || samples.batch_seconds.size() < kLeastBatches) {
    std::ranges::fill(steps, 0);
    const Clock::time_point start = Clock::now();
    executor.Run(**plan, calls, steps);
    const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    samples.seconds += elapsed;
    if (++samples.batches > kMostSamples) continue;
    samples.batch_seconds.push_back(elapsed);
    for (size_t i = 0; i < steps.size(); ++i) samples.step_seconds[i].push_back(steps[i]);
  }
  return samples;
}

}  // namespace

absl::StatusOr<Timing> TimeWorkload(const Workload& workload, const Setting& setting,
                                    double seconds, bool times_steps) {
  std::vector<Samples> workers(setting.workers);
  std::latch warm(setting.workers);
  std::vector<std::jthread> threads;
  for (Samples& samples : workers) {
    threads.emplace_back(
        [&] { samples = RunWorker(workload, setting, seconds, times_steps, warm); });
  }
  threads.clear();

  Timing timing;
  std::vector<double> all;
  for (const Samples& samples : workers) {
    ABSL_RETURN_IF_ERROR(samples.status);
    all.insert(all.end(), samples.batch_seconds.begin(), samples.batch_seconds.end());
    timing.batches += samples.batches;
    timing.requests_per_second +=
        static_cast<double>(samples.batches * setting.batch) / samples.seconds;
  }
  timing.median_seconds = Median(all);
  timing.fastest_seconds = std::ranges::min(all);
  for (const std::vector<double>& step : workers.front().step_seconds) {
    timing.step_seconds.push_back(Median(step));
  }
  return timing;
}

}  // namespace octavo
