// Times a model in this process, the way the server's workers run it.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "server/tools/workload.h"

namespace octavo {

struct Setting {
  int workers = 1;
  int threads = 1;
  // Requests that a worker runs at once.
  int batch = 1;
};

struct Timing {
  // Of one batch.
  double median_seconds = 0;
  double fastest_seconds = 0;
  // Of all workers together.
  double requests_per_second = 0;
  int64_t batches = 0;
  // The median of each step of the trace, if asked for.
  std::vector<double> step_seconds;
};

// After a warm-up, each worker runs batches for about `seconds`, and at least three.
absl::StatusOr<Timing> TimeWorkload(const Workload& workload, const Setting& setting,
                                    double seconds, bool times_steps = false);

}  // namespace octavo
