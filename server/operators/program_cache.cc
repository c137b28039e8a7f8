#include "server/operators/program_cache.h"

#include <iterator>
#include <utility>

namespace octavo {

std::optional<CachedProgram> ProgramCache::Find(std::string_view digest) {
  const absl::MutexLock lock(mutex_);
  const auto found = index_.find(digest);
  if (found == index_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

CachedProgram ProgramCache::Insert(std::string digest, CachedProgram entry) {
  if (entry.bytes > capacity_) return entry;
  // Declared before the lock, so that weights are freed after it is released.
  Entries evicted;
  const absl::MutexLock lock(mutex_);
  if (const auto found = index_.find(digest); found != index_.end()) return found->second->second;
  while (bytes_ + entry.bytes > capacity_) {
    bytes_ -= entries_.back().second.bytes;
    index_.erase(entries_.back().first);
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
  bytes_ += entry.bytes;
  entries_.emplace_front(std::move(digest), entry);
  index_.emplace(entries_.front().first, entries_.begin());
  return entry;
}

}  // namespace octavo
