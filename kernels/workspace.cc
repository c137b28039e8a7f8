#include "kernels/workspace.h"

#include <algorithm>
#include <exception>
#include <new>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

struct PastLimit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace

absl::Status CatchFailures(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const PastLimit& error) {
    return absl::ResourceExhaustedError(error.what());
  } catch (const std::bad_alloc& failure) {
    return OutOfMemory(failure);
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

bool IsOversized(const AlignedBuffer& buffer, size_t needed_bytes) {
  constexpr size_t kHarmlessBytes = size_t{4} << 20;
  return buffer.size() > 4 * needed_bytes + kHarmlessBytes;
}

void Workspace::set_limit(size_t limit) {
  limit_ = limit;
  if (bytes() > limit) Release();
}

void Workspace::Release() {
  for (Stack& stack : stacks_) Trim(stack);
}

void Workspace::ReleaseUnneeded() {
  for (Stack& stack : stacks_) {
    const size_t asked = std::exchange(stack.most_asked_bytes, 0);
    const auto is_oversized = [&](const AlignedBuffer& each) { return IsOversized(each, asked); };
    if (std::ranges::any_of(stack.buffers, is_oversized)) Trim(stack);
  }
}

absl::Status Workspace::ParallelFor(int64_t count, int64_t grain,
                                    absl::FunctionRef<absl::Status(int64_t, int64_t)> body) {
  if (InParallelLoop())
    return count > 0 ? CatchFailures([&] { return body(0, count); }) : absl::OkStatus();
  // A loop within another finds its stacks there already.
  if (std::cmp_less(stacks_.size(), KernelThreads())) stacks_.resize(KernelThreads());
  const bool has_leftovers = bytes() > 0 && stacks_.front().taken == 0;
  absl::Status status = RunSlices(count, grain, body);
  if (!has_leftovers || !absl::IsResourceExhausted(status)) return status;
  Release();
  return RunSlices(count, grain, body);
}

absl::Status Workspace::RunSlices(int64_t count, int64_t grain,
                                  absl::FunctionRef<absl::Status(int64_t, int64_t)> body) {
  absl::Mutex mutex;
  absl::Status status;
  int64_t failed_at = count;
  octavo::ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
    // No exception may leave a parallel loop.
    absl::Status result = CatchFailures([&] { return body(begin, end); });
    if (result.ok()) return;
    const absl::MutexLock lock(mutex);
    if (begin > failed_at) return;
    failed_at = begin;
    status = std::move(result);
  });
  return status;
}

void* Workspace::Push(Stack& stack, size_t bytes) {
  if (stack.taken == stack.buffers.size()) stack.buffers.emplace_back();
  AlignedBuffer& buffer = stack.buffers[stack.taken];
  if (buffer.data() == nullptr || buffer.size() < bytes) {
    bytes_ -= std::exchange(buffer, {}).size();
    if (const size_t total = bytes_ += bytes; total > limit_) {
      bytes_ -= bytes;
      throw PastLimit(
          absl::StrCat("the working memory would take ", total, " bytes; the limit is ", limit_));
    }
    try {
      buffer.Reserve(bytes);
    } catch (const std::bad_alloc&) {
      bytes_ -= bytes;
      throw;
    }
  }
  ++stack.taken;
  stack.most_asked_bytes = std::max(stack.most_asked_bytes, bytes);
  return buffer.data();
}

void Workspace::Trim(Stack& stack) {
  for (; stack.buffers.size() > stack.taken; stack.buffers.pop_back()) {
    bytes_ -= stack.buffers.back().size();
  }
}

Scratch::Scratch(Workspace& workspace)
    : workspace_(workspace),
      stack_(workspace.stacks_.at(KernelThreadIndex())),
      taken_before_(stack_.taken) {}

}  // namespace octavo
