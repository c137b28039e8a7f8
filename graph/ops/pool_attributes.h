// The geometry that the pooling operators share.
#pragma once

#include "graph/attributes.h"
#include "graph/op.h"
#include "kernels/pool_shape.h"

namespace octavo {

struct PoolAttributes {
  WindowAttributes window;
  // Empty for a global pool.
  Shape kernel;
  bool counts_padding = false;

  bool global() const { return kernel.empty(); }

  // `input` is [batch, channel, spatial...].
  absl::StatusOr<PoolShape> Resolve(const Shape& input) const;
  absl::StatusOr<Shape> OutputShape(const Shape& input) const;
};

// Reads kernel_shape, ceil_mode and the window's attributes.
absl::StatusOr<PoolAttributes> ReadPoolAttributes(Attributes& attributes);

}  // namespace octavo
