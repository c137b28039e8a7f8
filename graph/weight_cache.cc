#include "graph/weight_cache.h"

#include <cstdint>
#include <utility>

#include "kernels/errors.h"

namespace octavo {
namespace {

// Scales and zero points are often recomputed for each plan, so their address means nothing.
constexpr size_t kMatchByContentBytes = 4096;

std::string Key(std::span<const Tensor> sources, std::string_view recipe) {
  std::string key(recipe);
  for (const Tensor& source : sources) {
    absl::StrAppend(&key, "|", FormatInfo(source.info()));
    if (source.bytes() <= kMatchByContentBytes) {
      key.append(source.data<char>(), source.bytes());
    } else {
      absl::StrAppend(&key, reinterpret_cast<uintptr_t>(source.data()));
    }
  }
  return key;
}

}  // namespace

absl::StatusOr<WeightCache::Erased> WeightCache::GetErased(
    std::vector<Tensor> sources, std::string_view recipe,
    const std::function<absl::StatusOr<Erased>()>& make) {
  const std::string key = Key(sources, recipe);
  const std::scoped_lock lock(mutex_);
  if (Erased entry = entries_[key].lock()) return entry;

  ABSL_ASSIGN_OR_RETURN(const Erased made, make());
  // Holding the sources keeps their addresses from being reused while the key is live.
  const auto holder =
      std::make_shared<std::pair<Erased, std::vector<Tensor>>>(made, std::move(sources));
  Erased entry(holder, made.get());
  entries_[key] = entry;
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  return entry;
}

}  // namespace octavo
