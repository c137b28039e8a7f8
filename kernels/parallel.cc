#include "kernels/parallel.h"

#include <omp.h>

#include <algorithm>

namespace octavo {

void SetKernelThreads(int threads) { omp_set_num_threads(threads); }

int KernelThreads() { return InParallelLoop() ? 1 : omp_get_max_threads(); }

bool InParallelLoop() { return omp_get_level() > 0; }

int KernelThreadIndex() { return omp_get_thread_num(); }

void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t slices = std::min<int64_t>(KernelThreads(), count / std::max<int64_t>(grain, 1));
  if (slices <= 1) {
    if (count > 0) body(0, count);
    return;
  }
  // The whole team always starts, because changing its size makes OpenMP respawn threads.
#pragma omp parallel for schedule(static, 1)
  for (int64_t slice = 0; slice < slices; ++slice) {
    // Lasts until the region ends, and makes oneDNN build and run primitives for one thread.
    omp_set_num_threads(1);
    body(count * slice / slices, count * (slice + 1) / slices);
  }
}

}  // namespace octavo
