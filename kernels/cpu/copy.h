// Moves elements of any type without looking at them. Source and destination never overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/strided_loop.h"

namespace octavo::cpu {

// memcpy, without the call for a single element.
inline void CopyBytes(const std::byte* from, std::byte* to, int64_t bytes) {
  if (bytes == 1) {
    *to = *from;
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

// Strides are in bytes.
void CopyRows(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
              int64_t rows, int64_t row_bytes);

// Writes `count` copies of the `size` bytes at `element`.
void Fill(const std::byte* element, int64_t size, std::byte* to, int64_t count);

// Fills the loop's dense tensor from its only strided one.
void CopyStrided(const StridedLoop& loop, int64_t element_size, const std::byte* from,
                 std::byte* to);

}  // namespace octavo::cpu
