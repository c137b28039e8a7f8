// How the core reports what it does, without knowing the metrics library. All of it is thread-safe,
// and the defaults discard everything.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "graph/plan/planning_counts.h"
#include "server/core/statistics.h"

namespace octavo {

using Clock = std::chrono::steady_clock;

struct RequestTimes {
  // From arrival to the answer.
  Clock::duration total{};
  // Waiting for a worker.
  Clock::duration queue{};
  // On a worker: preparing, planning, and running the whole batch that held the request.
  Clock::duration compute{};
};

// Hears of the requests to one model version or one operator.
class RequestObserver {
 public:
  virtual ~RequestObserver() = default;

  // The model or operator, for the log.
  virtual std::string_view name() const { return {}; }

  // Each request starts once and finishes once, even one that is refused.
  virtual void OnStart() {}
  virtual void OnFinish(absl::StatusCode /*code*/, const RequestTimes& /*times*/) {}
  virtual void OnBatch(size_t /*requests*/, const PlanningCounts& /*planning*/) {}
  // For each text that a text model has answered.
  virtual void OnText(size_t /*tokens*/, bool /*was_truncated*/) {}

  Statistics& statistics() { return statistics_; }

 private:
  Statistics statistics_;
};

// Names become metric labels, so they must never come from a request. Calls that name no known
// model or operator use the empty name.
class Observers {
 public:
  virtual ~Observers() = default;

  virtual std::shared_ptr<RequestObserver> ForModel(std::string_view /*name*/,
                                                    std::string_view /*version*/) {
    return std::make_shared<RequestObserver>();
  }
  // After the first call for a name this is one hash look-up.
  virtual std::shared_ptr<RequestObserver> ForOperator(std::string_view /*name*/) {
    return std::make_shared<RequestObserver>();
  }

  // After each attempt to load a version of a model.
  virtual void OnLoad(bool /*succeeded*/) {}
};

}  // namespace octavo
