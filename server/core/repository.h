// The models being served, kept in step with a store. A new version is loaded and warmed before it
// becomes visible, and one that fails to load leaves the old one serving.
//
// Thread-safe. Scan, Load and Unload block and take turns; the other methods never wait for them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/model.h"
#include "server/core/model_store.h"

namespace octavo {

class Repository {
 public:
  using Models = std::vector<std::shared_ptr<const Model>>;

  Repository(std::unique_ptr<ModelStore> store, const LoadOptions& options, Observers& observers);

  // Loads what is new or changed, and drops what is gone. Fails only if the store cannot be listed,
  // which changes nothing; a model's own failure is in Model::error. `stop` ends it between models.
  absl::Status Scan(const std::stop_token& stop = {});

  // Scans one model now, and tries again any of its versions that failed or were unloaded.
  absl::Status Load(std::string_view name);
  // Scans then leave the model unloaded, until Load.
  absl::Status Unload(std::string_view name);

  // An empty version means the newest that can serve, or else the newest. See Model::CheckReady.
  absl::StatusOr<std::shared_ptr<const Model>> Find(std::string_view name,
                                                    std::string_view version) const;
  // Oldest first.
  Models Versions(std::string_view name) const;
  // By name, then oldest first.
  Models Index() const;

 private:
  struct Version {
    std::string fingerprint;
    std::shared_ptr<const Program> program;
    absl::Status error;
  };
  struct Entry {
    // The last configuration that could be read.
    std::optional<ModelConfig> config;
    absl::Status config_error;
    std::map<int64_t, Version> versions;
    bool unloaded = false;
  };

  void Refresh(const std::string& name, Entry& entry);
  void RefreshConfig(const std::string& name, Entry& entry);
  void LoadVersion(const std::string& name, int64_t number, const std::string& fingerprint,
                   const ModelConfig& config, Version& version);
  void Publish(const std::string& name, const Entry& entry);
  void ReturnFreedMemory();
  absl::Status UnknownModel(std::string_view name) const;

  const std::unique_ptr<ModelStore> store_;
  const LoadOptions options_;
  Observers& observers_;

  std::mutex scan_mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  // Every program loaded, until it is seen to be gone.
  std::vector<std::weak_ptr<const Program>> programs_;
  bool memory_freed_ = false;

  mutable std::mutex published_mutex_;
  std::map<std::string, Models, std::less<>> published_;
  bool scanned_ = false;
};

}  // namespace octavo
