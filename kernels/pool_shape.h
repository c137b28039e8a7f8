#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/window.h"

namespace octavo {

// Of a pooling over [batch, spatial..., channel].
struct PoolShape {
  int64_t batch = 1;
  int64_t channels = 1;
  Window window;
  // Whether an average divides by the padded positions too.
  bool counts_padding = false;
};

// The taps of one output position along one axis.
struct TapRange {
  // The input position of the first tap that is not padding.
  int64_t first = 0;
  int64_t count = 0;
  // With the padding, but not what ceil_mode adds past it.
  int64_t padded_count = 0;
};

inline TapRange TapsAt(const WindowAxis& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.pad_before;
  if (start >= 0 && start + axis.span() <= axis.input) return {start, axis.kernel, axis.kernel};
  const auto taps_before = [&](int64_t position) {
    return std::min(CeilDiv(std::max<int64_t>(position - start, 0), axis.dilation), axis.kernel);
  };
  const int64_t skipped = taps_before(0);
  const int64_t count = taps_before(axis.input) - skipped;
  return {count > 0 ? start + skipped * axis.dilation : 0, count,
          taps_before(axis.input + axis.pad_after)};
}

}  // namespace octavo
