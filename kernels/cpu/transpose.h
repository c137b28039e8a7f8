// Reorders the axes of a dense tensor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace octavo::cpu {

// Axis i of `output` is axis permutation[i] of `input`, whose shape is `shape`. `element_size` is
// 1, 2, 4 or 8, and the two buffers do not overlap.
void Transpose(const void* input, std::span<const int64_t> shape,
               std::span<const int64_t> permutation, size_t element_size, void* output);

}  // namespace octavo::cpu
