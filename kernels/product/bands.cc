#include "kernels/product/bands.h"

#include <algorithm>

namespace octavo::product {
namespace {

// A band's tile and sums together, leaving half of a small second-level cache to the weights.
constexpr int64_t kBandBytes = 256 << 10;

// Bounds the windows of a band and the count of its sums, and so its memory and a panel's time.
constexpr int64_t kMaxBandBytes = 8 << 20;

// An axis with one tap keeps only the positions that it reads.
WindowAxis TileAxis(const WindowAxis& axis, int64_t outputs) {
  if (axis.kernel == 1) return {.input = outputs, .output = outputs};
  return {.input = axis.reach(outputs),
          .kernel = axis.kernel,
          .stride = axis.stride,
          .dilation = axis.dilation,
          .output = outputs};
}

}  // namespace

BandRule DefaultBandRule(const ProductShape& shape) {
  if (shape.IsDepthwise()) return {.min_positions = 16, .min_positions_per_thread = 8};
  const bool has_small_weights = shape.depth() * shape.channels() <= 320 << 10;
  return {.min_positions_per_thread = has_small_weights ? 20 : 32};
}

Bands::Bands(const ProductShape& shape, const BandRule& rule, int threads) : shape_(shape) {
  const std::array<WindowAxis, 3>& axes = shape_.window.axes;
  extents_ = {shape_.batch, axes[0].output, axes[1].output, axes[2].output};

  const int64_t positions = shape_.positions();
  const int64_t window_bytes = shape.depth() * shape.groups;
  const int64_t max_positions =
      std::max<int64_t>(kMaxBandBytes / std::max(window_bytes, shape.channels()), 1);
  int64_t target =
      kBandBytes / (4 * shape.channels() + (rule.unfold ? window_bytes : shape.input_channels()));
  target = std::min(std::max(target, rule.min_positions), max_positions);
  int64_t bands = std::max<int64_t>((positions + target / 2) / target, 1);
  if (positions >= rule.min_positions_per_thread * threads) bands = RoundUp(bands, threads);
  target = CeilDiv(positions, bands);

  int64_t inner = positions / extents_[0];
  // Whole lines are worth a band somewhat above the target.
  while (axis_ < 3 && inner > (axis_ == 2 ? std::min(4 * target, max_positions) : target)) {
    outer_ *= extents_[axis_];
    inner /= extents_[++axis_];
  }
  const int64_t extent = extents_[axis_];
  per_line_ = std::min(CeilDiv(extent * inner, target), extent);
  if (axis_ > 0) {
    // Neighbouring tiles overlap by the window's span, so a band is as long if it may be.
    const WindowAxis& axis = axes[axis_ - 1];
    per_line_ = std::min(per_line_, std::max(extent / CeilDiv(axis.span(), axis.stride),
                                             CeilDiv(extent * inner, max_positions)));
  }
  step_ = RoundUp(CeilDiv(extent, per_line_), axis_ >= 2 ? rule.lines : 1);
  per_line_ = CeilDiv(extent, step_);
}

Band Bands::operator[](int64_t index) const {
  Band band{.start = {}, .first_position = 0, .padded = shape_};
  std::array<int64_t, 4> sizes = extents_;
  band.start[axis_] = index % per_line_ * step_;
  sizes[axis_] = std::min(step_, extents_[axis_] - band.start[axis_]);
  index /= per_line_;
  for (int axis = axis_ - 1; axis >= 0; --axis) {
    band.start[axis] = index % extents_[axis];
    sizes[axis] = 1;
    index /= extents_[axis];
  }
  for (int axis = 0; axis < 4; ++axis) {
    band.first_position = band.first_position * extents_[axis] + band.start[axis];
  }
  band.padded.batch = sizes[0];
  for (int i = 0; i < 3; ++i) {
    band.padded.window.axes[i] = TileAxis(shape_.window.axes[i], sizes[i + 1]);
  }
  return band;
}

}  // namespace octavo::product
