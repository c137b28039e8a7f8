// Loads model versions, each on a thread of its own, so that a small one need not wait for a large
// one. Large ones take turns, since each needs a few times its size while it loads.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/core/model.h"
#include "server/core/model_store.h"

namespace octavo {

struct LoadedModel {
  std::shared_ptr<const Program> program;
  std::shared_ptr<const Signature> signature;
};

// Thread-safe. Its destructor waits for the loads.
class ModelLoader {
 public:
  // Dropping one never blocks.
  using Result = std::future<absl::StatusOr<LoadedModel>>;

  ModelLoader(ModelStore& store, const LoadOptions& options) : store_(store), options_(options) {}

  Result Start(const std::string& name, int64_t version, const ModelConfig& config);
  bool is_busy();

 private:
  absl::StatusOr<LoadedModel> Load(const std::string& name, int64_t version,
                                   const ModelConfig& config);

  ModelStore& store_;
  const LoadOptions options_;
  std::mutex large_turn_;
  absl::Mutex mutex_;
  std::vector<std::future<void>> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace octavo
