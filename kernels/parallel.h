// Loops split over the calling thread's OpenMP team, the one that oneDNN also uses.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace octavo {

// Sets how many threads the kernels that this thread plans and runs may use.
void SetKernelThreads(int threads);
int KernelThreads();

bool InParallelLoop();
// Which of the team this thread is, and 0 outside a parallel loop.
int KernelThreadIndex();

// Calls body(begin, end) on at most one slice of [0, count) per thread, each of about `grain`
// items or more. Inside another parallel loop it runs on the calling thread alone.
void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body);

}  // namespace octavo
