// Making and applying bool tensors. Each loop comes from StridedLoop::Broadcasting, with the
// inputs' shapes in order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/strided_loop.h"

namespace octavo::cpu {

enum class Comparison : uint8_t {
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual
};

void CompareFloats(Comparison comparison, const StridedLoop& loop, const float* left,
                   const float* right, bool* output);

// For elements of any type.
void Select(const StridedLoop& loop, int64_t element_size, const bool* condition,
            const std::byte* if_true, const std::byte* if_false, std::byte* output);

}  // namespace octavo::cpu
