// The order of numbers in TopK, Unique and NonMaxSuppression, and a sort that can be stopped.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "kernels/data_type.h"
#include "kernels/stop_pacer.h"

namespace octavo {

// An integer that sorts as `value` does, so that one sort serves every type. NaN comes last.
template <typename T>
uint64_t SortKey(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (IsFloat(TypeOf<T>())) {
    const double real = static_cast<double>(value) + 0.0;  // Makes -0 equal to 0.
    const auto bits = std::bit_cast<uint64_t>(real);
    if (std::isnan(real)) return ~uint64_t{0};
    return real < 0 ? ~bits : bits | kSign;
  } else {
    return std::is_signed_v<T> ? static_cast<uint64_t>(value) ^ kSign : value;
  }
}

// As std::partial_sort, but gives false once stopped. A comparison reads up to `width` keys.
template <typename T, typename Less>
bool SortFirst(std::span<T> items, int64_t count, Less less, int64_t width, StopPacer& pacer) {
  // So few that the time is all but linear in the items.
  constexpr int64_t kFew = 1024;
  constexpr int64_t kWorkPerKey = 64;
  if (count <= kFew) {
    if (!pacer.Allows(std::ssize(items) * width * 8)) return false;
    std::partial_sort(items.begin(), items.begin() + count, items.end(), less);
    return true;
  }
  // A heap that lies backwards gives up its least items at the front.
  const auto greater = [&](const T& a, const T& b) { return less(b, a); };
  std::make_heap(items.rbegin(), items.rend(), greater);
  for (int64_t done = 0; done < count; ++done) {
    if (!pacer.Allows(kWorkPerKey * width)) return false;
    std::pop_heap(items.rbegin(), items.rend() - done, greater);
  }
  return true;
}

}  // namespace octavo
