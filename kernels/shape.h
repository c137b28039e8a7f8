// Shapes, axes and permutations of row-major tensors.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo {

using Shape = std::vector<int64_t>;

// Axis i of the result is axis permutation[i] of the source, as in ONNX's Transpose.
using Permutation = std::vector<int64_t>;

inline constexpr int kMaxRank = 12;

// Far above any real tensor, and low enough that byte counts and sums of sizes cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Refuses a negative size, a rank above kMaxRank, and nonzero sizes whose product is above
// kMaxElements. Any partial product of a shape that passes is safe to compute unchecked.
absl::Status CheckShape(std::span<const int64_t> shape);

int64_t ElementCount(std::span<const int64_t> shape);

// Elements between neighbours along each axis.
Shape Strides(std::span<const int64_t> shape);

// "[1,3,224,224]"
std::string FormatShape(std::span<const int64_t> shape);

// The result shape under NumPy's broadcasting rule.
absl::StatusOr<Shape> Broadcast(std::span<const int64_t> a, std::span<const int64_t> b);

// Resolves an axis that may count from the end.
absl::StatusOr<int> NormalizeAxis(int64_t axis, size_t rank);

Permutation IdentityPermutation(size_t rank);
bool IsPermutation(std::span<const int64_t> axes, size_t rank);
Permutation Inverse(std::span<const int64_t> permutation);
Shape Permute(std::span<const int64_t> values, std::span<const int64_t> permutation);

// Takes [batch, channel, spatial...] to [batch, spatial..., channel].
Permutation ChannelsLast(size_t rank);

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace octavo
