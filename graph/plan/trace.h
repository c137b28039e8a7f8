// The steps that one request took, for `octavo explain`.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/plan/plan.h"
#include "graph/plan/stage_runner.h"

namespace octavo {

struct TraceEntry {
  // A stage, or else a dynamic operator, whose bodies are not traced.
  std::shared_ptr<const Plan> plan;
  std::string op;
  std::string label;
  TensorInfos inputs;
  TensorInfos outputs;
  // For each step of the plan, or one for the operator, over all the requests of the batch.
  std::vector<double> seconds;
};

using Trace = std::deque<TraceEntry>;

// Adds an entry for the first call's plan, to which every call of that plan will add its times.
inline void TraceStage(std::span<StageCall> calls, Trace& trace) {
  TraceEntry& entry = trace.emplace_back(calls.front().plan);
  entry.seconds.resize(entry.plan->steps.size());
  for (StageCall& call : calls) {
    if (call.plan == entry.plan) call.step_seconds = entry.seconds.data();
  }
}

}  // namespace octavo
