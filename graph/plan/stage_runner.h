// Runs a batch of plans. Each request has its own part of the arena and runs alone up to its next
// product, which it then shares with the others. Belongs to one thread.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graph/plan/plan.h"
#include "kernels/aligned_buffer.h"
#include "kernels/workspace.h"

namespace octavo {

struct StageCall {
  std::shared_ptr<const Plan> plan;
  // Of the shapes that the plan was made for. Their bytes need no alignment.
  std::span<const Tensor> inputs;
  const Stop* stop = nullptr;
  // Where to add each step's time, if anywhere.
  double* step_seconds = nullptr;

  absl::Status status;
};

class StageRunner {
 public:
  // Hears of each call that succeeds, with a way to its outputs, which are then overwritten.
  using OutputAt = absl::FunctionRef<const std::byte*(size_t output)>;
  using Collect = absl::FunctionRef<absl::Status(size_t call, OutputAt)>;

  // Splits a batch that would not fit `memory_limit`, or the cache.
  void Run(std::span<StageCall> calls, size_t memory_limit, Collect collect);

  size_t bytes() const { return arena_.size() + workspace_.bytes(); }
  void Release();
  // Frees what is much larger than anything since the last call has needed.
  void ReleaseUnneeded();

 private:
  struct Cursor {
    StageCall* call;
    // Into addresses_, which has an entry for each of the plan's buffers.
    size_t first_address;
    size_t step = 0;
    size_t merges_left;

    const Step& current() const { return call->plan->steps[step]; }
    bool is_done() const { return !call->status.ok() || step == call->plan->steps.size(); }
  };

  void Start(std::span<StageCall> calls);
  void RunSteps();
  void RunUntilMerge(Cursor& cursor);
  void RunAlone(Cursor& cursor);
  void RunTogether(std::span<Cursor* const> cursors);
  RunArgs Arguments(const Cursor& cursor, void** pointers);

  // The scratch memory, and then each request's part.
  AlignedBuffer arena_;
  Workspace workspace_;
  size_t scratch_bytes_ = 0;
  size_t most_needed_bytes_ = 0;

  // Members only so that their memory is reused.
  std::vector<Cursor> cursors_;
  std::vector<Cursor*> merging_;
  std::vector<std::byte*> addresses_;
  std::vector<void*> pointers_;
  std::vector<MergingKernel::Part> parts_;
};

}  // namespace octavo
