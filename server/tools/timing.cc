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
  const absl::Status planned = TraceWorkload(workload).status();
  Executor executor;
  std::vector<Call> calls(setting.batch, Call{workload.inputs});
  if (planned.ok()) executor.Run(*workload.program, calls);
  warm.arrive_and_wait();
  Samples samples{.status = planned.ok() ? calls.front().status : planned};
  if (!samples.status.ok()) return samples;

  using Clock = std::chrono::steady_clock;
  while (samples.seconds < seconds || samples.batch_seconds.size() < kLeastBatches) {
    Trace trace;
    const Clock::time_point start = Clock::now();
    executor.Run(*workload.program, calls, times_steps ? &trace : nullptr);
    const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    samples.seconds += elapsed;
    if (++samples.batches > kMostSamples) continue;
    samples.batch_seconds.push_back(elapsed);
    size_t step = 0;
    for (const TraceEntry& entry : trace) {
      samples.step_seconds.resize(
          std::max(samples.step_seconds.size(), step + entry.seconds.size()));
      for (const double time : entry.seconds) samples.step_seconds[step++].push_back(time);
    }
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
