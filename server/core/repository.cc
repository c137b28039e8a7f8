#include "server/core/repository.h"

#include <malloc.h>

#include <algorithm>
#include <new>
#include <ranges>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "server/core/log.h"

namespace octavo {
namespace {

struct LoadedModel {
  std::shared_ptr<const Program> program;
  Signature signature;
};

absl::StatusOr<LoadedModel> ReadAndWarm(ModelStore& store, const std::string& name, int64_t version,
                                        const ModelConfig& config, const LoadOptions& options) try {
  ABSL_ASSIGN_OR_RETURN(StoredModel stored, store.ReadModel(name, version, config));
  LoadedModel loaded;
  ABSL_ASSIGN_OR_RETURN(loaded.signature,
                        Signature::Create(stored.graph.inputs, stored.graph.outputs, config.tensors,
                                          stored.defaults));
  ABSL_ASSIGN_OR_RETURN(loaded.program, LoadProgram(std::move(stored.graph), options));
  return loaded;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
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
    : store_(std::move(store)), options_(options), observers_(observers) {}

absl::Status Repository::Scan(const std::stop_token& stop) {
  const absl::MutexLock lock(scan_mutex_);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, store_->ListModels());
  std::erase_if(entries_, [&](const auto& entry) {
    const bool gone = !std::ranges::binary_search(names, entry.first);
    if (gone) Publish(entry.first, {});
    return gone;
  });
  for (const std::string& name : names) {
    if (stop.stop_requested()) return absl::OkStatus();
    Refresh(name, entries_[name]);
  }
  ReturnFreedMemory();
  const absl::MutexLock published_lock(published_mutex_);
  scanned_ = true;
  return absl::OkStatus();
}

absl::Status Repository::Load(std::string_view name) {
  const absl::MutexLock lock(scan_mutex_);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, store_->ListModels());
  const auto listed = std::ranges::find(names, name);
  if (listed == names.end()) return UnknownModel(name);
  Entry& entry = entries_[*listed];
  entry.unloaded = false;
  for (auto& [number, version] : entry.versions) {
    if (!version.error.ok()) version.fingerprint.clear();
  }
  Refresh(*listed, entry);
  ReturnFreedMemory();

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

void Repository::Refresh(const std::string& name, Entry& entry) {
  if (entry.unloaded) return;
  RefreshConfig(name, entry);
  const ModelConfig config = entry.config.value_or(ModelConfig());
  absl::StatusOr<StoredVersions> stored = store_->ListVersions(name, config);
  if (!stored.ok()) {
    // A folder that cannot be read just now is no reason to stop serving.
    const bool has_versions = !entry.versions.empty() && !entry.versions.contains(kNoVersion);
    if (has_versions || absl::IsNotFound(stored.status())) return;
    stored = StoredVersions{{kNoVersion, stored.status()}};
  }
  KeepNamedVersions(config.versions, *stored);

  std::map<int64_t, Version> versions;
  size_t serving = 0;
  for (const auto& [number, fingerprint] : *stored | std::views::reverse) {
    if (serving == config.max_versions) break;
    Version& version = versions[number] = std::move(entry.versions[number]);
    // Its error then stands for every version.
    if (!entry.config) continue;
    if (!fingerprint.ok()) {
      if (version.error != fingerprint.status()) ReportFailure(name, number, fingerprint.status());
      version = {.error = fingerprint.status()};
    } else if (version.fingerprint != *fingerprint || version.tensors != config.tensors) {
      LoadVersion(name, number, *fingerprint, config, version);
    }
    if (version.program != nullptr) ++serving;
  }
  entry.versions = std::move(versions);
  Publish(name, entry);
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

void Repository::LoadVersion(const std::string& name, int64_t number,
                             const std::string& fingerprint, const ModelConfig& config,
                             Version& version) {
  const Clock::time_point start = Clock::now();
  absl::StatusOr<LoadedModel> loaded = ReadAndWarm(*store_, name, number, config, options_);
  // Files that are still being written can parse and yet hold the wrong weights.
  if (loaded.ok()) {
    absl::StatusOr<StoredVersions> after = store_->ListVersions(name, config);
    if (!after.ok() || (*after)[number].value_or("") != fingerprint) {
      loaded = absl::AbortedError("its files changed while they were read");
    }
  }
  version.fingerprint = absl::IsAborted(loaded.status()) ? "" : fingerprint;
  version.tensors = config.tensors;
  version.error = loaded.status();
  memory_freed_ = true;
  if (!loaded.ok()) return ReportFailure(name, number, version.error);
  observers_.OnLoad(true);
  version.program = std::move(loaded->program);
  version.signature = std::make_shared<const Signature>(std::move(loaded->signature));
  programs_.push_back(version.program);
  for (const std::string& warning : version.signature->warnings) {
    Log(LogLevel::kWarning, "config_tensor_ignored",
        {{"model", name}, {"version", number}, {"reason", warning}});
  }
  Log(LogLevel::kInfo, "model_loaded",
      {{"model", name},
       {"version", number},
       {"elapsed_ms", (Clock::now() - start) / std::chrono::milliseconds(1)}});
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
    const absl::Status& error = version.error.ok() ? entry.config_error : version.error;
    const std::string label = number == kNoVersion ? "" : absl::StrCat(number);
    models.push_back(std::make_shared<const Model>(
        Model{name, label, entry.config.value_or(ModelConfig()), observers_.ForModel(name, label),
              version.program, version.signature, entry.unloaded ? absl::OkStatus() : error,
              entry.unloaded}));
  }
  {
    const absl::MutexLock lock(published_mutex_);
    published_[name].swap(models);
    if (entry.versions.empty()) published_.erase(name);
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
