// The working memory of kernels. An executor owns one workspace, bounds it and frees it; a kernel
// borrows from it through a Scratch, and takes no lock to do so.
//
//   return workspace.ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
//     Scratch scratch(workspace);
//     float* row = scratch.Take<float>(width);
//     ...
//     return absl::OkStatus();
//   });
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/aligned_buffer.h"

namespace octavo {

// Turns an exception into a status: RESOURCE_EXHAUSTED if it is for want of memory.
absl::Status CatchFailures(absl::FunctionRef<absl::Status()> work);

// Whether a buffer that is kept for later work is so far above the need that it should go.
bool IsOversized(const AlignedBuffer& buffer, size_t needed_bytes);

// Belongs to one thread and its team.
class Workspace {
 public:
  explicit Workspace(size_t limit = std::numeric_limits<size_t>::max()) : limit_(limit) {}

  // Frees what it holds, if that is more.
  void set_limit(size_t limit);
  // What it holds, in use or kept for the next kernel.
  size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  // Frees all that is not in use.
  void Release();
  // The same, for each thread that holds much more than it has asked for since the last call.
  void ReleaseUnneeded();

  // octavo::ParallelFor for a body that may use a Scratch, and may fail. Returns the failure of the
  // earliest slice; an exception counts as one, and passing the limit as RESOURCE_EXHAUSTED. If
  // memory kept from earlier kernels may be the cause, it frees that and runs the loop again.
  absl::Status ParallelFor(int64_t count, int64_t grain,
                           absl::FunctionRef<absl::Status(int64_t, int64_t)> body);

 private:
  friend class Scratch;

  // One thread's buffers, of which the first `taken` are in use.
  struct alignas(kAlignment) Stack {
    std::vector<AlignedBuffer> buffers;
    size_t taken = 0;
    size_t most_asked_bytes = 0;
  };

  absl::Status RunSlices(int64_t count, int64_t grain,
                         absl::FunctionRef<absl::Status(int64_t, int64_t)> body);
  void* Push(Stack& stack, size_t bytes);
  void Trim(Stack& stack);

  size_t limit_;
  std::atomic<size_t> bytes_ = 0;
  std::vector<Stack> stacks_;
};

// Lends the calling thread memory until it goes out of scope. Use it only below
// Workspace::ParallelFor, and take only from the thread's newest one.
class Scratch {
 public:
  explicit Scratch(Workspace& workspace);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { stack_.taken = taken_before_; }

  // Uninitialized, and aligned to a cache line. Past the limit it allocates nothing, and throws.
  template <typename T>
  T* Take(size_t count) {
    return static_cast<T*>(workspace_.Push(stack_, count * sizeof(T)));
  }

 private:
  Workspace& workspace_;
  Workspace::Stack& stack_;
  size_t taken_before_;
};

}  // namespace octavo
