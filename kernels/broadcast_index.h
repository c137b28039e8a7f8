#pragma once

#include <cstdint>
#include <span>

namespace octavo {

// Which element of an operand of shape `from` lands at `index` when it is broadcast to `to`.
inline int64_t BroadcastIndex(std::span<const int64_t> from, std::span<const int64_t> to,
                              int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (auto size = from.rbegin(), full = to.rbegin(); size != from.rend(); ++size, ++full) {
    if (*size != 1) source += index % *full * stride;
    index /= *full;
    stride *= *size;
  }
  return source;
}

}  // namespace octavo
