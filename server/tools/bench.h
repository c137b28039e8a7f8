// `octavo bench`: times a model under several settings, and recommends flags for `octavo serve`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/tools/workload.h"

namespace octavo {

// Every combination of the three lists is timed.
struct BenchOptions {
  WorkloadOptions workload;
  // If empty, each power of two below the usable CPUs, and their number.
  std::vector<int> threads;
  // If empty, as many as fill the CPUs; but one if `threads` is given.
  std::vector<int> workers;
  // If empty, 1 and 16.
  std::vector<int> batches;
  // For each combination.
  double seconds = 2;
  bool json = false;
};

// Returns the report.
absl::StatusOr<std::string> Bench(const BenchOptions& options);

}  // namespace octavo
