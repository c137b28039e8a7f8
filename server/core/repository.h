// The models being served, kept in step with a store. A new version is loaded and warmed before it
// becomes visible, and one that fails to load leaves the old one serving.
//
// Thread-safe. Scan, Load and Unload block and take turns; the other methods never wait for them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/core/model.h"
#include "server/core/model_loader.h"
#include "server/core/model_store.h"

namespace octavo {

class Repository {
 public:
  using Models = std::vector<std::shared_ptr<const Model>>;

  Repository(std::unique_ptr<ModelStore> store, const LoadOptions& options, Observers& observers);

  // Loads what is new, changed or due for another try, and drops what is gone. It keeps looking for
  // changes while it waits for a load. Fails only if the store cannot be listed, which changes
  // nothing; a model's own failure is in Model::error. `stop` ends it, though not the loads.
  absl::Status Scan(const std::stop_token& stop = {});

  // Whether the destructor would have to wait.
  bool is_loading() { return loader_.is_busy(); }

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
    // What the last load was tried with.
    std::string fingerprint;
    TensorLists tensors;
    std::shared_ptr<const Program> program;
    std::shared_ptr<const Signature> signature;
    // Why the last load failed, and why the store now has nothing to load.
    absl::Status error;
    absl::Status unlisted;

    ModelLoader::Result load;
    Clock::time_point load_started;
    // Since when its files have not been ready.
    std::optional<Clock::time_point> waiting_since;
    Clock::time_point retry_at = Clock::time_point::max();
    Clock::duration retry_delay{};

    bool is_pending() const { return load.valid() || (waiting_since && !absl::IsAborted(error)); }
  };
  struct Entry {
    // The last configuration that could be read.
    std::optional<ModelConfig> config;
    absl::Status config_error;
    std::map<int64_t, Version> versions;
    bool unloaded = false;
  };

  // Both tell whether a version is still to load.
  absl::StatusOr<bool> ScanOnce(const std::stop_token& stop);
  bool Refresh(const std::string& name, Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(scan_mutex_);
  void RefreshConfig(const std::string& name, Entry& entry);
  // Starts the version's load if one is due, and takes its result if there is one.
  void Advance(const std::string& name, int64_t number, const std::string& fingerprint,
               const ModelConfig& config, Version& version)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(scan_mutex_);
  void NoteFailure(const std::string& name, int64_t number, const absl::Status& failure,
                   Version& version);
  void Adopt(const std::string& name, int64_t number, LoadedModel loaded, Version& version)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(scan_mutex_);
  void ReportFailure(const std::string& name, int64_t number, const absl::Status& status);
  void Publish(const std::string& name, const Entry& entry);
  void ReturnFreedMemory() ABSL_EXCLUSIVE_LOCKS_REQUIRED(scan_mutex_);
  absl::Status UnknownModel(std::string_view name) const;

  const std::unique_ptr<ModelStore> store_;
  Observers& observers_;
  ModelLoader loader_;

  absl::Mutex scan_mutex_;
  std::map<std::string, Entry, std::less<>> entries_ ABSL_GUARDED_BY(scan_mutex_);
  // Every program loaded, until it is seen to be gone.
  std::vector<std::weak_ptr<const Program>> programs_ ABSL_GUARDED_BY(scan_mutex_);
  bool memory_freed_ ABSL_GUARDED_BY(scan_mutex_) = false;

  mutable absl::Mutex published_mutex_;
  std::map<std::string, Models, std::less<>> published_ ABSL_GUARDED_BY(published_mutex_);
  bool scanned_ ABSL_GUARDED_BY(published_mutex_) = false;
};

}  // namespace octavo
