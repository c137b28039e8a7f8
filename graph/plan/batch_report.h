#pragma once

#include "graph/plan/plan.h"
#include "graph/plan/planning_counts.h"

namespace octavo {

// What running a batch showed, for the metrics and for sizing the next.
struct BatchReport {
  PlanningCounts planning;
  // Whether any step could serve several requests in one call.
  bool merges = false;
  // The batch's memory over the most that is worth having in one; see Plan::useful_batch_bytes.
  double fullness = 0;

  void Add(const Plan& plan) {
    if (plan.merging_steps == 0) return;
    merges = true;
    fullness +=
        static_cast<double>(plan.arena_bytes) / static_cast<double>(plan.useful_batch_bytes);
  }
};

}  // namespace octavo
