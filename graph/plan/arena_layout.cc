#include "graph/plan/arena_layout.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/aligned_buffer.h"
#include "kernels/shape.h"

namespace octavo {

// Largest first, each into the lowest gap that fits.
size_t LayOutArena(std::span<Lifetime> lifetimes) {
  std::vector<Lifetime*> by_size;
  by_size.reserve(lifetimes.size());
  for (Lifetime& lifetime : lifetimes) {
    lifetime.bytes = RoundUp(static_cast<int64_t>(lifetime.bytes), kAlignment);
    by_size.push_back(&lifetime);
  }
  std::ranges::sort(by_size, [](const Lifetime* left, const Lifetime* right) {
    return std::pair(right->bytes, left) < std::pair(left->bytes, right);
  });

  std::vector<Lifetime> by_offset;
  by_offset.reserve(lifetimes.size());
  size_t total = 0;
  for (Lifetime* lifetime : by_size) {
    lifetime->offset = 0;
    for (const Lifetime& placed : by_offset) {
      if (placed.first_step > lifetime->last_step || lifetime->first_step > placed.last_step) {
        continue;
      }
      if (placed.offset >= lifetime->offset + lifetime->bytes) break;
      lifetime->offset = std::max(lifetime->offset, placed.offset + placed.bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, lifetime->offset, {}, &Lifetime::offset),
                     *lifetime);
    total = std::max(total, lifetime->offset + lifetime->bytes);
  }
  return total;
}

}  // namespace octavo
