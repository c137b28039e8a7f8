#include "graph/plan/stage_batch.h"

#include <algorithm>
#include <utility>

#include "graph/passes/evaluate.h"
#include "graph/plan/stage.h"

namespace octavo {

void StageBatch::Add(const Stage& stage, const Request& request, PlanningCounts& planning) {
  const EvaluationScope scope(request.stop);
  absl::StatusOr<std::shared_ptr<const Plan>> plan = stage.PlanFor(request.inputs, planning);
  *request.status = plan.ok() && request.reply != nullptr
                        ? request.reply->ChargeReply((*plan)->output_infos)
                        : plan.status();
  if (!request.status->ok()) return;
  requests_.push_back(request);
  calls_.push_back({*std::move(plan), request.inputs, request.stop});
}

void StageBatch::Report(BatchReport& report) const {
  BatchReport own;
  for (const StageCall& call : calls_) own.Add(*call.plan);
  report.merges |= own.merges;
  report.fullness = std::max(report.fullness, own.fullness);
}

void StageBatch::Run(StageRunner& runner, size_t memory_limit, Trace* trace, Collect collect) {
  if (trace != nullptr && !calls_.empty()) TraceStage(calls_, *trace);
  runner.Run(calls_, memory_limit, [&](size_t call, StageRunner::OutputAt output_at) {
    return collect(requests_[call].index, calls_[call].plan, output_at);
  });
  for (size_t i = 0; i < calls_.size(); ++i) *requests_[i].status = std::move(calls_[i].status);
}

void StageBatch::Clear() {
  requests_.clear();
  calls_.clear();
}

}  // namespace octavo
