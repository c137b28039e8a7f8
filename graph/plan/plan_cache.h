// The most recently used plans of one program. Thread-safe.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "graph/plan/plan.h"

namespace octavo {

class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Null if absent.
  std::shared_ptr<const Plan> Find(std::string_view key);
  void Insert(std::string key, std::shared_ptr<const Plan> plan);

 private:
  const size_t capacity_;
  std::mutex mutex_;
  // Most recent first. A scan is enough: the list is short and traffic hits its head.
  std::list<std::pair<std::string, std::shared_ptr<const Plan>>> entries_;
};

}  // namespace octavo
