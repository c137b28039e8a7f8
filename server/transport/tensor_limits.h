// What one tensor of a request may be.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/shape.h"

namespace octavo {

struct TensorLimits {
  int max_rank = kMaxRank;
  int64_t max_elements = int64_t{1} << 30;

  // A shape that passes has also passed CheckShape.
  absl::Status Check(std::span<const int64_t> shape) const;
};

}  // namespace octavo
