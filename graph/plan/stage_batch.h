// The requests of a batch that reach one stage together. Belongs to one thread.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graph/plan/batch_report.h"
#include "graph/plan/reply_room.h"
#include "graph/plan/stage_runner.h"
#include "graph/plan/trace.h"

namespace octavo {

class Stage;

class StageBatch {
 public:
  struct Request {
    // The caller's number for it.
    size_t index;
    std::span<const Tensor> inputs;
    const Stop* stop;
    // Gets its outcome, by the end of Run.
    absl::Status* status;
    ReplyRoom* reply = nullptr;
  };
  using Collect = absl::FunctionRef<absl::Status(
      size_t index, const std::shared_ptr<const Plan>& plan, StageRunner::OutputAt)>;

  // Plans the request, and leaves it out if that fails.
  void Add(const Stage& stage, const Request& request, PlanningCounts& planning);
  // The stage that fills a batch soonest decides how large one is worth making.
  void Report(BatchReport& report) const;
  void Run(StageRunner& runner, size_t memory_limit, Trace* trace, Collect collect);

  // Lets go of the plans, which hold their model's weights.
  void Clear();

 private:
  std::vector<Request> requests_;
  std::vector<StageCall> calls_;
};

}  // namespace octavo
