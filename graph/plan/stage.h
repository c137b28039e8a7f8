// A graph whose shapes all follow from its inputs', and what it keeps of earlier requests: compiled
// classes of shapes, and the plans bound from them. Thread-safe. Its lock covers only look-ups, so
// no thread waits while another plans.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "graph/graph.h"
#include "graph/plan/plan.h"
#include "graph/plan/planning_counts.h"
#include "graph/plan/shape_class.h"

namespace octavo {

class Stage {
 public:
  // `cache_bytes` bounds what it keeps, except that a few recent classes and one plan always stay.
  Stage(Graph graph, const ShapeClass::Context& context, size_t cache_bytes);

  // Finds or makes the plan, for the calling thread's KernelThreads().
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(std::span<const Tensor> inputs,
                                                      PlanningCounts& counts) const;

  // Whether its plans depend on the contents of an input.
  bool reads_contents() const;
  size_t cached_bytes() const;

 private:
  struct CachedPlan {
    std::string signature;
    std::shared_ptr<const Plan> plan;
    size_t bytes;
  };
  // Both have the most recently used first.
  using Plans = std::list<CachedPlan>;
  using Classes = std::vector<std::shared_ptr<const ShapeClass>>;

  absl::StatusOr<std::string> Signature(std::span<const Tensor> inputs) const;
  absl::StatusOr<Plan> MakePlan(std::span<const Tensor> inputs, const Classes& classes,
                                PlanningCounts& counts) const;
  void Keep(std::string signature, const std::shared_ptr<const Plan>& plan) const;
  void Evict(Plans::iterator plan, Plans& evicted) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Graph graph_;
  const ShapeClass::Context context_;
  const size_t cache_bytes_;
  const std::vector<bool> plan_time_;
  const std::vector<bool> steady_;

  mutable absl::Mutex mutex_;
  mutable Plans plans_ ABSL_GUARDED_BY(mutex_);
  mutable absl::flat_hash_map<std::string_view, Plans::iterator> index_ ABSL_GUARDED_BY(mutex_);
  mutable size_t plan_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable Classes classes_ ABSL_GUARDED_BY(mutex_);
  mutable size_t class_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace octavo
