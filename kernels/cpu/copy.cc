#include "kernels/cpu/copy.h"

#include <algorithm>

namespace octavo::cpu {

void CopyRows(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
              int64_t rows, int64_t row_bytes) {
  if (row_bytes == 0) return;
  for (int64_t row = 0; row < rows; ++row) {
    CopyBytes(from + row * from_stride, to + row * to_stride, row_bytes);
  }
}

void Fill(const std::byte* element, int64_t size, std::byte* to, int64_t count) {
  // Past the first few, each copy doubles what is filled.
  constexpr int64_t kOneByOne = 16;
  int64_t filled = std::min(count, kOneByOne);
  CopyRows(element, 0, to, size, filled, size);
  for (; filled < count; filled *= 2) {
    CopyBytes(to, to + filled * size, std::min(filled, count - filled) * size);
  }
}

void CopyStrided(const StridedLoop& loop, int64_t element_size, const std::byte* from,
                 std::byte* to) {
  loop.ParallelForEach([&](const StridedLoop::Block& block) {
    const int64_t row_bytes = block.columns * element_size;
    const int64_t stride = block.column_strides[0];
    for (int64_t row = 0; row < block.rows; ++row) {
      const std::byte* source = from + block.Offset(0, row) * element_size;
      std::byte* target = to + block.dense * element_size + row * row_bytes;
      if (stride == 1) {
        CopyBytes(source, target, row_bytes);
      } else if (stride == 0) {
        Fill(source, element_size, target, block.columns);
      } else {
        CopyRows(source, stride * element_size, target, element_size, block.columns, element_size);
      }
    }
  });
}

}  // namespace octavo::cpu
