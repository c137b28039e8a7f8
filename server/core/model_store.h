// Where a repository finds its models. It makes one call at a time, and passes back only names
// that ListModels gave, so a name from a request never reaches a store.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "server/core/observer.h"

namespace octavo {

struct ModelConfig {
  // As in Triton: the most rows, along the first axis, in a request and in a batch. With 0,
  // requests of any size run singly.
  std::optional<int64_t> max_batch_size;
  Clock::duration queue_delay{};
  // Of the versions listed here, or of all if none is, the newest `max_versions` that load serve.
  std::vector<int64_t> versions;
  size_t max_versions = std::numeric_limits<size_t>::max();
  std::string file_name = "model.onnx";
  // Settings that have no effect.
  std::vector<std::string> ignored;

  bool operator==(const ModelConfig&) const = default;
};

class ModelStore {
 public:
  // For each version, a text that changes whenever its files do.
  using Fingerprints = std::map<int64_t, std::string>;

  virtual ~ModelStore() = default;

  // Sorted.
  virtual absl::StatusOr<std::vector<std::string>> ListModels() = 0;
  virtual absl::StatusOr<ModelConfig> ReadConfig(const std::string& model) = 0;
  virtual absl::StatusOr<Fingerprints> ListVersions(const std::string& model,
                                                    const ModelConfig& config) = 0;
  virtual absl::StatusOr<Graph> ReadGraph(const std::string& model, int64_t version,
                                          const ModelConfig& config) = 0;
};

}  // namespace octavo
