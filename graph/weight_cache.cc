#include "graph/weight_cache.h"

#include <algorithm>
#include <functional>
#include <string_view>

namespace octavo {

size_t WeightCache::HashOfSample(const Tensor& tensor) {
  constexpr size_t kSampleBytes = 1024;
  const size_t bytes = std::min(tensor.bytes(), kSampleBytes);
  const std::string_view middle(tensor.data<char>() + (tensor.bytes() - bytes) / 2, bytes);
  return std::hash<std::string_view>()(middle) ^ tensor.bytes();
}

std::shared_ptr<const WeightCache::Entry> WeightCache::Find(size_t hash, const Entry& wanted) {
  const absl::MutexLock lock(mutex_);
  return FindLocked(hash, wanted);
}

std::shared_ptr<const WeightCache::Entry> WeightCache::Insert(size_t hash,
                                                              std::shared_ptr<const Entry> entry) {
  const absl::MutexLock lock(mutex_);
  if (std::shared_ptr<const Entry> earlier = FindLocked(hash, *entry)) return earlier;
  entries_.emplace(hash, entry);
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  return entry;
}

std::shared_ptr<const WeightCache::Entry> WeightCache::FindLocked(size_t hash,
                                                                  const Entry& wanted) const {
  for (auto [item, end] = entries_.equal_range(hash); item != end; ++item) {
    std::shared_ptr<const Entry> entry = item->second.lock();
    if (entry != nullptr && entry->Matches(wanted)) return entry;
  }
  return nullptr;
}

}  // namespace octavo
