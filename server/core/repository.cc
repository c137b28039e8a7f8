#include "server/core/repository.h"

#include <malloc.h>

#include <algorithm>
#include <ranges>
#include <thread>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "server/core/log.h"

namespace octavo {
namespace {

// A load that takes longer goes on while the scan does.
constexpr auto kQuickLoadTime = std::chrono::milliseconds(200);
constexpr auto kPassInterval = std::chrono::milliseconds(50);
// After this, files that are not ready count as a failure, though they are still watched.
constexpr auto kLongestWaitForFiles = std::chrono::seconds(15);
constexpr Clock::duration kFirstRetryDelay = std::chrono::seconds(1);
constexpr Clock::duration kLongestRetryDelay = std::chrono::minutes(5);

// Whether the same files might load later.
bool MayPass(const absl::Status& failure) {
  return !absl::IsInvalidArgument(failure) && !absl::IsUnimplemented(failure);
}

// Keeps the versions that the policy names, and says so if that leaves none.
void KeepNamedVersions(const std::vector<int64_t>& named, StoredVersions& stored) {
  if (named.empty() || stored.empty() || stored.contains(kNoVersion)) return;
  std::erase_if(stored,
                [&](const auto& each) { return !absl::c_linear_search(named, each.first); });
  if (!stored.empty()) return;
  stored[kNoVersion] =
      Invalid("config.pbtxt: the folder has none of the versions that ", "version_policy names, ",
              absl::StrJoin(named, ", "), "; add one, or change the policy");
}

}  // namespace

Repository::Repository(std::unique_ptr<ModelStore> store, const LoadOptions& options,
                       Observers& observers)
    : store_(std::move(store)), observers_(observers), loader_(*store_, options) {}

absl::Status Repository::Scan(const std::stop_token& stop) {
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const bool is_pending, ScanOnce(stop));
    if (stop.stop_requested()) return absl::OkStatus();
    if (!is_pending) break;
    std::this_thread::sleep_for(kPassInterval);
  }
  const absl::MutexLock published_lock(published_mutex_);
  scanned_ = true;
  return absl::OkStatus();
}

absl::StatusOr<bool> Repository::ScanOnce(const std::stop_token& stop) {
  const absl::MutexLock lock(scan_mutex_);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, store_->ListModels());
  std::erase_if(entries_, [&](const auto& entry) {
    const bool gone = !std::ranges::binary_search(names, entry.first);
    if (gone) Publish(entry.first, {});
    return gone;
  });
  bool is_pending = false;
  for (const std::string& name : names) {
    if (stop.stop_requested()) return false;
    is_pending |= Refresh(name, entries_[name]);
  }
  ReturnFreedMemory();
  return is_pending;
}

absl::Status Repository::Load(std::string_view name) {
  for (bool is_first = true;; is_first = false) {
    if (!is_first) std::this_thread::sleep_for(kPassInterval);
    const absl::MutexLock lock(scan_mutex_);
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, store_->ListModels());
    const auto listed = std::ranges::find(names, name);
    if (listed == names.end()) return UnknownModel(name);
    Entry& entry = entries_[*listed];
    if (is_first) entry.unloaded = false;
    for (auto& [number, version] : entry.versions) {
      if (is_first && !version.error.ok()) version.retry_at = Clock::now();
    }
    if (Refresh(*listed, entry)) continue;
    ReturnFreedMemory();
    break;
  }

  const Models versions = Versions(name);
  if (versions.empty()) return UnknownModel(name);
  const Model& newest = *versions.back();
  if (newest.error.ok()) return absl::OkStatus();
  return Model{.name = newest.name, .version = newest.version, .error = newest.error}.CheckReady();
}

absl::Status Repository::Unload(std::string_view name) {
  const absl::MutexLock lock(scan_mutex_);
  const auto entry = entries_.find(name);
  if (entry == entries_.end() || entry->second.versions.empty()) return UnknownModel(name);
  entry->second.unloaded = true;
  for (auto& [number, version] : entry->second.versions) version = {};
  Publish(entry->first, entry->second);
  ReturnFreedMemory();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Model>> Repository::Find(std::string_view name,
                                                              std::string_view version) const {
  const Models versions = Versions(name);
  if (versions.empty()) return UnknownModel(name);
  for (const std::shared_ptr<const Model>& model : versions | std::views::reverse) {
    if (version.empty() ? model->program != nullptr : model->version == version) return model;
  }
  if (version.empty() || versions.back()->version.empty()) return versions.back();
  const auto append_version = [](std::string* out, const auto& model) { *out += model->version; };
  return absl::NotFoundError(absl::StrCat("model '", name, "' has no version '", version,
                                          "'; it has ",
                                          absl::StrJoin(versions, ", ", append_version)));
}

Repository::Models Repository::Versions(std::string_view name) const {
  const absl::MutexLock lock(published_mutex_);
  const auto found = published_.find(name);
  return found == published_.end() ? Models() : found->second;
}

Repository::Models Repository::Index() const {
  const absl::MutexLock lock(published_mutex_);
  Models all;
  for (const auto& [name, versions] : published_) {
    all.insert(all.end(), versions.begin(), versions.end());
  }
  return all;
}

absl::Status Repository::UnknownModel(std::string_view name) const {
  const absl::MutexLock lock(published_mutex_);
  if (scanned_) return absl::NotFoundError(absl::StrCat("there is no model '", name, "'"));
  return absl::UnavailableError(
      absl::StrCat("the server is still loading its models, and has no '", name, "' yet"));
}

bool Repository::Refresh(const std::string& name, Entry& entry) {
  if (entry.unloaded) return false;
  RefreshConfig(name, entry);
  const ModelConfig config = entry.config.value_or(ModelConfig());
  absl::StatusOr<StoredVersions> stored = store_->ListVersions(name, config);
  if (!stored.ok()) {
    // A folder that cannot be read just now is no reason to stop serving.
    const bool has_versions = !entry.versions.empty() && !entry.versions.contains(kNoVersion);
    if (has_versions || absl::IsNotFound(stored.status())) return false;
    stored = StoredVersions{{kNoVersion, stored.status()}};
  }
  KeepNamedVersions(config.versions, *stored);

  std::map<int64_t, Version> versions;
  size_t serving = 0;
  // Versions that are about to serve. Older ones stay until then, but are not loaded.
  size_t coming = 0;
  bool is_pending = false;
  for (const auto& [number, fingerprint] : *stored | std::views::reverse) {
    if (serving == config.max_versions) break;
    const bool is_wanted = serving + coming < config.max_versions;
    if (!is_wanted && entry.versions[number].program == nullptr) continue;
    Version& version = versions[number] = std::move(entry.versions[number]);
    // Its error then stands for every version.
    if (!entry.config) continue;
    if (fingerprint.ok()) {
      version.unlisted = absl::OkStatus();
      if (is_wanted) Advance(name, number, *fingerprint, config, version);
    } else {
      if (version.unlisted != fingerprint.status())
        ReportFailure(name, number, fingerprint.status());
      if (!absl::IsUnavailable(fingerprint.status())) version = {};
      version.unlisted = fingerprint.status();
    }
    const bool waits = is_wanted && fingerprint.ok() && version.is_pending();
    is_pending |= waits;
    serving += version.program != nullptr ? 1 : 0;
    coming += version.program == nullptr && waits ? 1 : 0;
  }
  entry.versions = std::move(versions);
  Publish(name, entry);
  return is_pending;
}

void Repository::RefreshConfig(const std::string& name, Entry& entry) {
  absl::StatusOr<ModelConfig> config = store_->ReadConfig(name);
  if (!config.ok() && config.status() != entry.config_error) {
    ReportFailure(name, kNoVersion, config.status());
  }
  entry.config_error = config.status();
  if (!config.ok() || *config == entry.config) return;
  const auto warn = [&](std::string_view event, const std::set<std::string>& fields) {
    if (fields.empty()) return;
    Log(LogLevel::kWarning, event, {{"model", name}, {"fields", absl::StrJoin(fields, ",")}});
  };
  warn("config_fields_ignored", config->ignored);
  warn("config_fields_unknown", config->unknown);
  entry.config = *std::move(config);
}

void Repository::Advance(const std::string& name, int64_t number, const std::string& fingerprint,
                         const ModelConfig& config, Version& version) {
  const bool has_changed = version.fingerprint != fingerprint || version.tensors != config.tensors;
  const bool starts = !version.load.valid() && (has_changed || Clock::now() >= version.retry_at);
  if (starts) {
    if (has_changed) version.retry_delay = {};
    version.fingerprint = fingerprint;
    version.tensors = config.tensors;
    version.retry_at = Clock::time_point::max();
    version.load_started = Clock::now();
    version.load = loader_.Start(name, number, config);
  }
  if (!version.load.valid() || version.load.wait_for(starts ? kQuickLoadTime : Clock::duration()) !=
                                   std::future_status::ready) {
    return;
  }
  absl::StatusOr<LoadedModel> loaded = version.load.get();
  memory_freed_ = true;
  // Files that are still being written can parse and yet hold the wrong weights.
  if (absl::StatusOr<StoredVersions> after = store_->ListVersions(name, config);
      !after.ok() || (*after)[number].value_or("") != version.fingerprint ||
      version.tensors != config.tensors) {
    loaded = absl::AbortedError("its files changed while they were read");
  }
  // A model that takes text is not replaced by one whose tokenizer or settings are damaged.
  const bool takes_text = version.signature && version.signature->text.value_or(nullptr) != nullptr;
  if (loaded.ok() && takes_text && absl::IsInvalidArgument(loaded->signature->text.status())) {
    loaded = absl::Status(loaded->signature->text.status());
  }
  loaded.ok() ? Adopt(name, number, *std::move(loaded), version)
              : NoteFailure(name, number, loaded.status(), version);
}

void Repository::NoteFailure(const std::string& name, int64_t number, const absl::Status& failure,
                             Version& version) {
  const Clock::time_point now = Clock::now();
  if (absl::IsAborted(failure)) {
    version.retry_at = now;
    if (!version.waiting_since) version.waiting_since = now;
    if (now - *version.waiting_since < kLongestWaitForFiles || absl::IsAborted(version.error))
      return;
  } else {
    version.waiting_since.reset();
    version.retry_delay = std::clamp(2 * version.retry_delay, kFirstRetryDelay, kLongestRetryDelay);
    if (MayPass(failure)) version.retry_at = now + version.retry_delay;
  }
  version.error = failure;
  ReportFailure(name, number, failure);
}

void Repository::Adopt(const std::string& name, int64_t number, LoadedModel loaded,
                       Version& version) {
  observers_.OnLoad(true);
  version.error = absl::OkStatus();
  version.waiting_since.reset();
  version.program = std::move(loaded.program);
  version.signature = std::move(loaded.signature);
  programs_.push_back(version.program);
  for (const std::string& warning : version.signature->warnings) {
    Log(LogLevel::kWarning, "config_tensor_ignored",
        {{"model", name}, {"version", number}, {"reason", warning}});
  }
  if (const absl::Status& text = version.signature->text.status(); !text.ok()) {
    Log(LogLevel::kWarning, "text_unavailable",
        {{"model", name}, {"version", number}, {"reason", text.message()}});
  }
  Log(LogLevel::kInfo, "model_loaded",
      {{"model", name},
       {"version", number},
       {"elapsed_ms", (Clock::now() - version.load_started) / std::chrono::milliseconds(1)}});
}

void Repository::ReportFailure(const std::string& name, int64_t number,
                               const absl::Status& status) {
  observers_.OnLoad(false);
  const LogField model{"model", name};
  const LogField reason{"reason", status.message()};
  if (number == kNoVersion) return Log(LogLevel::kError, "model_load_failed", {model, reason});
  Log(LogLevel::kError, "model_load_failed", {model, {"version", number}, reason});
}

void Repository::Publish(const std::string& name, const Entry& entry) {
  Models models;
  for (const auto& [number, version] : entry.versions) {
    absl::Status error = version.unlisted;
    error.Update(version.error);
    error.Update(entry.config_error);
    // It is not listed until it has loaded or failed.
    if (version.program == nullptr && error.ok() && !entry.unloaded) continue;
    const std::string label = number == kNoVersion ? "" : absl::StrCat(number);
    models.push_back(std::make_shared<const Model>(
        Model{name, label, entry.config.value_or(ModelConfig()), observers_.ForModel(name, label),
              version.program, version.signature, entry.unloaded ? absl::OkStatus() : error,
              entry.unloaded}));
  }
  {
    const absl::MutexLock lock(published_mutex_);
    published_[name].swap(models);
    if (published_[name].empty()) published_.erase(name);
  }
  // The old programs are freed here, outside the lock, unless a request still holds them.
  for (const std::shared_ptr<const Model>& old : models) {
    const auto still_serves = [&](const auto& version) {
      return version.second.program != nullptr && absl::StrCat(version.first) == old->version;
    };
    if (old->program != nullptr && std::ranges::none_of(entry.versions, still_serves)) {
      Log(LogLevel::kInfo, "model_unloaded", {{"model", name}, {"version", old->version}});
    }
  }
}

// Left alone, malloc keeps freed weights and the importer's buffers for itself.
void Repository::ReturnFreedMemory() {
  const size_t gone = std::erase_if(programs_, [](const auto& weak) { return weak.expired(); });
  if (std::exchange(memory_freed_, false) || gone > 0) malloc_trim(0);
}

}  // namespace octavo
