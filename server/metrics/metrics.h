// Prometheus metrics for all that the core reports. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/core/batch_queue.h"
#include "server/core/observer.h"
#include "server/core/repository.h"

namespace octavo {

// What is read at the moment of a scrape.
struct ServerState {
  QueueDepth queue;
  Repository::Models models;
  int workers = 0;
  int threads_per_worker = 0;
  uint64_t shed_calls = 0;
};

class Metrics final : public Observers {
 public:
  // The series of a model version end at the first scrape after its observer is released.
  std::shared_ptr<RequestObserver> ForModel(std::string_view name,
                                            std::string_view version) override;
  std::shared_ptr<RequestObserver> ForOperator(std::string_view name) override;
  void OnLoad(bool succeeded) override { ++(succeeded ? loads_ : failed_loads_); }

  // In Prometheus's text format.
  std::string Scrape(const ServerState& state);

 private:
  class Series;

  absl::Mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Series>> models_
      ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, std::shared_ptr<Series>> operators_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> loads_ = 0;
  std::atomic<uint64_t> failed_loads_ = 0;
};

}  // namespace octavo
