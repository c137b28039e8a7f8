// Operator programs by digest, bounded in bytes. The least recently used go first; a call that is
// running keeps its own alive. Thread-safe.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "graph/plan/program.h"

namespace octavo {

struct CachedProgram {
  std::shared_ptr<const Program> program;
  // The metric label of its calls. It has static storage.
  std::string_view label;
  // An estimate, which the cache raises once the program's weights have been packed.
  size_t bytes = 0;
};

size_t MeasuredBytes(const CachedProgram& entry);

class ProgramCache {
 public:
  explicit ProgramCache(size_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }

  std::optional<CachedProgram> Find(std::string_view digest);

  // Returns the entry to use, which is an earlier one if another thread got there first. One larger
  // than the whole cache is returned without being kept.
  CachedProgram Insert(std::string digest, CachedProgram entry);

 private:
  using Entries = std::list<std::pair<std::string, CachedProgram>>;

  void Remeasure(CachedProgram& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Spares the first `kept` entries.
  void EvictDownTo(size_t bytes, size_t kept, Entries& evicted)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t capacity_;
  absl::Mutex mutex_;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Most recently used first.
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string_view, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace octavo
