#include "server/operators/program_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace octavo {

size_t MeasuredBytes(const CachedProgram& entry) {
  const Program* program = entry.program.get();
  if (program == nullptr) return entry.bytes;
  return std::max(entry.bytes, program->constant_bytes() + *program->packed_bytes());
}

std::optional<CachedProgram> ProgramCache::Find(std::string_view digest) {
  // Declared before the lock, so that weights are freed after it is released.
  Entries evicted;
  const absl::MutexLock lock(mutex_);
  const auto found = index_.find(digest);
  if (found == index_.end()) return std::nullopt;
  // The one before has most likely just run.
  Remeasure(entries_.front().second);
  entries_.splice(entries_.begin(), entries_, found->second);
  Remeasure(entries_.front().second);
  EvictDownTo(capacity_, 1, evicted);
  return entries_.front().second;
}

CachedProgram ProgramCache::Insert(std::string digest, CachedProgram entry) {
  entry.bytes = MeasuredBytes(entry);
  if (entry.bytes > capacity_) return entry;
  Entries evicted;
  const absl::MutexLock lock(mutex_);
  if (const auto found = index_.find(digest); found != index_.end()) return found->second->second;
  for (auto& [name, other] : entries_) Remeasure(other);
  EvictDownTo(capacity_ - entry.bytes, 0, evicted);
  bytes_ += entry.bytes;
  entries_.emplace_front(std::move(digest), entry);
  index_.emplace(entries_.front().first, entries_.begin());
  return entry;
}

void ProgramCache::Remeasure(CachedProgram& entry) {
  const size_t before = std::exchange(entry.bytes, MeasuredBytes(entry));
  bytes_ += entry.bytes - before;
}

void ProgramCache::EvictDownTo(size_t bytes, size_t kept, Entries& evicted) {
  while (bytes_ > bytes && entries_.size() > kept) {
    bytes_ -= entries_.back().second.bytes;
    index_.erase(entries_.back().first);
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
}

}  // namespace octavo
