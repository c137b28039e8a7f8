#include "graph/plan/plan_cache.h"

#include <algorithm>

namespace octavo {

std::shared_ptr<const Plan> PlanCache::Find(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& entry) { return entry.first == key; });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->second;
}

void PlanCache::Insert(std::string key, std::shared_ptr<const Plan> plan) {
  std::shared_ptr<const Plan> evicted;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  entries_.emplace_front(std::move(key), std::move(plan));
  if (entries_.size() > capacity_) {
    evicted = std::move(entries_.back().second);
    entries_.pop_back();
  }
}

}  // namespace octavo
