// Where a stack of matrices lies in a tensor, whose axes may be stored in any order or broadcast.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace octavo::cpu {

// Steps are in elements.
struct MatrixStack {
  static constexpr size_t kMaxAxes = 3;

  std::array<int64_t, kMaxAxes> sizes{1, 1, 1};
  std::array<int64_t, kMaxAxes> steps{};
  int64_t row_step = 0;
  int64_t column_step = 0;

  int64_t count() const { return sizes[0] * sizes[1] * sizes[2]; }

  int64_t Offset(int64_t matrix, int64_t row = 0) const {
    int64_t offset = row * row_step;
    for (size_t axis = kMaxAxes; matrix > 0 && axis-- > 0; matrix /= sizes[axis]) {
      offset += matrix % sizes[axis] * steps[axis];
    }
    return offset;
  }
};

}  // namespace octavo::cpu
