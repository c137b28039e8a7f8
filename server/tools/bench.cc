#include "server/tools/bench.h"

#include "absl/strings/str_format.h"
#include "kernels/parallel.h"
#include "server/core/machine.h"
#include "server/tools/progress.h"
#include "server/tools/report.h"
#include "server/tools/text.h"
#include "server/tools/timing.h"

namespace octavo {
namespace {

struct Result {
  Setting setting;
  Timing timing;
};

std::vector<int> Or(const std::vector<int>& given, const std::vector<int>& omitted) {
  return given.empty() ? omitted : given;
}

std::vector<Setting> Settings(const BenchOptions& options, int cpus) {
  std::vector<int> thread_counts;
  for (int threads = 1; threads < cpus; threads *= 2) thread_counts.push_back(threads);
  thread_counts.push_back(cpus);

  std::vector<Setting> settings;
  for (const int threads : Or(options.threads, thread_counts)) {
    for (const int workers : Or(options.workers, {options.threads.empty() ? cpus / threads : 1})) {
      for (const int batch : Or(options.batches, {1, 16})) {
        settings.push_back({workers, threads, batch});
      }
    }
  }
  return settings;
}

// Results come with the fewest threads per worker first, and a later one must win by more than
// noise: small workers waste less when requests are uneven.
template <typename Merit>
Json Recommend(const std::vector<Result>& results, Merit merit) {
  constexpr double kNoise = 1.05;
  const Result* best = &results.front();
  for (const Result& result : results) {
    if (merit(result) > kNoise * merit(*best)) best = &result;
  }
  return {{"workers", best->setting.workers}, {"threads_per_worker", best->setting.threads}};
}

std::string FormatTimings(const Json& report) {
  std::vector<std::vector<std::string>> rows = {
      {"Workers", "Threads", "Batch", "Median ms", "Fastest ms", "Requests/s"}};
  for (const Json& result : report["results"]) {
    rows.push_back({result["workers"].dump(), result["threads"].dump(), result["batch"].dump(),
                    absl::StrFormat("%.3f", result["median_ms"].get<double>()),
                    absl::StrFormat("%.3f", result["fastest_ms"].get<double>()),
                    absl::StrFormat("%.1f", result["requests_per_second"].get<double>())});
  }
  std::string text = absl::StrCat(FormatReportStart(report), "\n", FormatTable(rows, rows[0]));
  if (!report.contains("recommended")) return text;
  text += "\n";
  for (const auto& [goal, flags] : report["recommended"].items()) {
    absl::StrAppendFormat(&text, "For %-11s  octavo serve --workers %s --threads-per-worker %s\n",
                          goal + ":", flags["workers"].dump(), flags["threads_per_worker"].dump());
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> Bench(const BenchOptions& options) {
  SetKernelThreads(1);
  ABSL_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options.workload));
  Json report = StartReport(options.workload, workload);
  report["usable_cpus"] = UsableCpus();

  std::vector<Result> results;
  const std::vector<Setting> settings = Settings(options, UsableCpus());
  for (const Setting& setting : settings) {
    const Progress progress(absl::StrCat("Timing ", results.size() + 1, " of ", settings.size()));
    ABSL_ASSIGN_OR_RETURN(const Timing timing, TimeWorkload(workload, setting, options.seconds));
    results.push_back({setting, timing});
    report["results"].push_back({{"workers", setting.workers},
                                 {"threads", setting.threads},
                                 {"batch", setting.batch},
                                 {"runs", timing.batches},
                                 {"median_ms", timing.median_seconds * 1e3},
                                 {"fastest_ms", timing.fastest_seconds * 1e3},
                                 {"requests_per_second", timing.requests_per_second}});
  }
  // Only the full sweep says anything about the whole machine.
  if (options.threads.empty() && options.workers.empty()) {
    report["recommended"] = {{"throughput", Recommend(results,
                                                      [](const Result& result) {
                                                        return result.timing.requests_per_second;
                                                      })},
                             {"latency", Recommend(results, [](const Result& result) {
                                return 1 / result.timing.median_seconds;
                              })}};
  }
  return options.json ? FormatJson(report) : FormatTimings(report);
}

}  // namespace octavo
