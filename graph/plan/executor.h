// Runs plans. An executor owns an arena that grows to its largest batch, and belongs to one thread.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/plan/plan.h"
#include "kernels/aligned_buffer.h"
#include "kernels/workspace.h"

namespace octavo {

class Program;

// One request of a batch.
struct Call {
  // Of the signature that the plan was made for. Their bytes need no alignment.
  std::span<const Tensor> inputs;

  absl::Status status;
  // On success, the bytes of each of Plan::output_infos, ready to move into a reply.
  std::vector<std::string> outputs;
};

class Executor {
 public:
  // Each call gets the bytes and status that it would get alone. If `step_seconds` is given, it has
  // an entry per step, to which that step's time is added.
  void Run(const Plan& plan, std::span<Call> calls, std::span<double> step_seconds = {});

  // Plans and runs one request.
  absl::StatusOr<std::vector<Tensor>> Run(const Program& program, std::span<const Tensor> inputs);

 private:
  void RunBatch(const Plan& plan, std::span<Call> calls, std::span<double> step_seconds);
  void RunStep(const Step& step, std::span<Call> calls);
  RunArgs Bind(const Step& step, size_t request, void** pointers);
  absl::Status RunKernel(const Step& step, size_t request);
  absl::Status RunTogether(const Step& step, size_t requests);
  std::byte* Locate(const Buffer& buffer, size_t request) const;

  AlignedBuffer arena_;
  AlignedBuffer scratch_;
  Workspace workspace_;
  size_t batch_size_ = 1;
  std::vector<void*> pointers_;
  std::vector<MergingKernel::Part> parts_;
};

}  // namespace octavo
