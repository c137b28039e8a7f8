#include "graph/ops/pool_attributes.h"

#include "graph/ops/conv.h"

namespace octavo {

absl::StatusOr<PoolShape> PoolAttributes::Resolve(const Shape& input) const {
  if (input.size() < 3) return Invalid("input ", FormatShape(input), " must have rank 3 or more");
  const auto spatial = std::span(input).subspan(2);
  PoolShape shape{.batch = input[0], .channels = input[1], .counts_padding = counts_padding};
  if (!global()) {
    ABSL_ASSIGN_OR_RETURN(shape.window, ResolveWindow(window, spatial, kernel));
    return shape;
  }
  if (ElementCount(spatial) == 0) {
    return Invalid("input ", FormatShape(input), " has no positions to pool");
  }
  // Any number of spatial axes pool as lines.
  const int64_t lines = ElementCount(spatial) / spatial.back();
  shape.window.rank = 2;
  shape.window.axes[1] = {.input = lines, .kernel = lines};
  shape.window.axes[2] = {.input = spatial.back(), .kernel = spatial.back()};
  return shape;
}

absl::StatusOr<Shape> PoolAttributes::OutputShape(const Shape& input) const {
  ABSL_ASSIGN_OR_RETURN(const PoolShape shape, Resolve(input));
  Shape output = global() ? Shape(input.size() - 2, 1) : shape.window.OutputShape();
  output.insert(output.begin(), {shape.batch, shape.channels});
  return output;
}

absl::StatusOr<PoolAttributes> ReadPoolAttributes(Attributes& attributes) {
  PoolAttributes pool{.kernel = attributes.Ints("kernel_shape")};
  if (pool.kernel.empty()) return Invalid("attribute 'kernel_shape' is required");
  ABSL_ASSIGN_OR_RETURN(pool.window, ReadWindowAttributes(attributes));
  pool.window.ceil_mode = attributes.Flag("ceil_mode");
  return pool;
}

}  // namespace octavo
