#include "kernels/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_join.h"
#include "kernels/errors.h"

namespace octavo {

absl::Status CheckShape(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("rank ", shape.size(), " is above the limit of ", kMaxRank);
  }
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) return Invalid("shape ", FormatShape(shape), " has a negative size");
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      return Invalid("shape ", FormatShape(shape), " is above the limit of ", kMaxElements,
                     " elements");
    }
  }
  return absl::OkStatus();
}

int64_t ElementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape Strides(std::span<const int64_t> shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

std::string FormatShape(std::span<const int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ","), "]");
}

absl::StatusOr<Shape> Broadcast(std::span<const int64_t> a, std::span<const int64_t> b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t from_end = 1; from_end <= result.size(); ++from_end) {
    const int64_t left = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const int64_t right = from_end <= b.size() ? b[b.size() - from_end] : 1;
    if (left != right && left != 1 && right != 1) {
      return Invalid("shapes ", FormatShape(a), " and ", FormatShape(b), " do not broadcast");
    }
    result[result.size() - from_end] = left == 1 ? right : left;
  }
  return result;
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  if (axis < -axes || axis >= axes) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + axes : axis);
}

Permutation IdentityPermutation(size_t rank) {
  Permutation permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

bool IsPermutation(std::span<const int64_t> axes, size_t rank) {
  return axes.size() == rank && std::ranges::is_permutation(axes, IdentityPermutation(rank));
}

Permutation Inverse(std::span<const int64_t> permutation) {
  Permutation inverse(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    inverse[permutation[axis]] = static_cast<int64_t>(axis);
  }
  return inverse;
}

Shape Permute(std::span<const int64_t> values, std::span<const int64_t> permutation) {
  Shape result(permutation.size());
  std::ranges::transform(permutation, result.begin(), [&](int64_t axis) { return values[axis]; });
  return result;
}

Permutation ChannelsLast(size_t rank) {
  Permutation permutation = IdentityPermutation(rank);
  if (rank > 2) std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

}  // namespace octavo
