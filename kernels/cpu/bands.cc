#include "kernels/cpu/bands.h"

#include <algorithm>
#include <cstring>

namespace octavo::cpu {
namespace {

// A band's tile and sums together, leaving half of a small second-level cache to the weights.
constexpr int64_t kBandBytes = 256 << 10;

// An axis with one tap keeps only the positions that it reads.
int64_t SourceStep(const WindowAxis& axis) { return axis.kernel == 1 ? axis.stride : 1; }

WindowAxis TileAxis(const WindowAxis& axis, int64_t outputs) {
  if (axis.kernel == 1) return {.input = outputs, .output = outputs};
  return {.input = axis.reach(outputs),
          .kernel = axis.kernel,
          .stride = axis.stride,
          .dilation = axis.dilation,
          .output = outputs};
}

// Copies `count` pixels, from position `first` of `line` onwards.
void GatherLine(const WindowAxis& axis, const uint8_t* line, int64_t first, int64_t count,
                int64_t channels, uint8_t padding, uint8_t* tile) {
  const int64_t step = SourceStep(axis);
  const int64_t begin = std::min(CeilDiv(std::max<int64_t>(-first, 0), step), count);
  const int64_t end =
      std::clamp(CeilDiv(std::max<int64_t>(axis.input - first, 0), step), begin, count);
  std::memset(tile, padding, begin * channels);
  const int64_t run = step == 1 ? end - begin : 1;
  for (int64_t i = begin; i < end; i += run) {
    std::memcpy(tile + i * channels, line + (first + i * step) * channels, run * channels);
  }
  std::memset(tile + end * channels, padding, (count - end) * channels);
}

void Unfold(const ProductShape& padded, const uint8_t* input, uint8_t* rows) {
  thread_local std::vector<int32_t> origins;
  thread_local std::vector<int32_t> offsets;
  FindOrigins(padded, origins);
  const int64_t length = FindRuns(padded, offsets);
  const std::span runs(offsets);
  for (const int32_t origin : origins) {
    for (const int32_t run : runs) {
      // Copies of one fixed size need no call. What runs over is overwritten, or is slack.
      for (int64_t i = 0; i < length; i += 32) std::memcpy(rows + i, input + origin + run + i, 32);
      rows += length;
    }
  }
}

}  // namespace

Bands::Bands(const ProductShape& shape, const BandRule& rule, int threads)
    : shape_(shape), unfolds_(rule.unfold) {
  if (shape.window.IsPointwise()) {
    shape_.batch = shape.positions();
    shape_.window = {};
  }
  const std::array<WindowAxis, 3>& axes = shape_.window.axes;
  extents_ = {shape_.batch, axes[0].output, axes[1].output, axes[2].output};

  const int64_t positions = shape_.positions();
  int64_t target =
      kBandBytes / (4 * shape.channels() + (unfolds_ ? shape.depth() : shape.input_channels()));
  target = std::max(target, rule.min_positions);
  int64_t bands = std::max<int64_t>((positions + target / 2) / target, 1);
  if (positions >= rule.min_positions_per_thread * threads) bands = RoundUp(bands, threads);
  target = CeilDiv(positions, bands);

  int64_t inner = positions / extents_[0];
  // Whole lines are worth a band somewhat above the target.
  while (axis_ < 3 && inner > (axis_ == 2 ? 4 * target : target)) {
    outer_ *= extents_[axis_];
    inner /= extents_[++axis_];
  }
  const int64_t extent = extents_[axis_];
  per_line_ = std::min(CeilDiv(extent * inner, target), extent);
  if (axis_ > 0) {
    // Neighbouring tiles overlap by the window's span, so a band is at least as long.
    const WindowAxis& axis = axes[axis_ - 1];
    per_line_ = std::clamp<int64_t>(extent / CeilDiv(axis.span(), axis.stride), 1, per_line_);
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
  band.tile = !unfolds_ ? band.padded
                        : ProductShape{.batch = band.padded.positions(),
                                       .group_inputs = shape_.depth(),
                                       .group_outputs = shape_.channels()};
  return band;
}

const uint8_t* Bands::Gather(const Band& band, const ProductOperands& operands,
                             AlignedBuffer& buffer) const {
  if (!unfolds_) return Pad(band, operands, buffer);
  thread_local AlignedBuffer padded;
  buffer.Reserve(band.tile.input_count() + kSlack);
  Unfold(band.padded, Pad(band, operands, padded), buffer.data<uint8_t>());
  return buffer.data<uint8_t>();
}

const uint8_t* Bands::Pad(const Band& band, const ProductOperands& operands,
                          AlignedBuffer& buffer) const {
  const int64_t channels = shape_.input_channels();
  const int64_t entry_bytes = shape_.window.input_positions() * channels;
  const uint8_t* source = static_cast<const uint8_t*>(operands.input) + band.start[0] * entry_bytes;
  const bool is_pointwise = shape_.window.IsPointwise();
  const uint8_t flip = SignFlip(operands.input_type);
  if (is_pointwise && flip == 0) return source;

  const int64_t bytes = band.padded.input_count();
  buffer.Reserve(bytes + kSlack);
  uint8_t* const tile = buffer.data<uint8_t>();
  if (!is_pointwise) {
    const auto& [depth, height, width] = shape_.window.axes;
    const auto& sizes = band.padded.window.axes;
    const auto at = [&](int i, int64_t index) {
      const WindowAxis& axis = shape_.window.axes[i];
      return band.start[i + 1] * axis.stride - axis.pad_before + index * SourceStep(axis);
    };
    const int64_t line_bytes = sizes[2].input * channels;
    uint8_t* line = tile;
    for (int64_t n = 0; n < band.padded.batch; ++n, source += entry_bytes) {
      const auto padding =
          ValueFor<uint8_t>(operands.input_zero_points, band.start[0] + n, shape_.batch, 0);
      for (int64_t d = 0; d < sizes[0].input; ++d) {
        for (int64_t h = 0; h < sizes[1].input; ++h, line += line_bytes) {
          const int64_t z = at(0, d);
          const int64_t y = at(1, h);
          if (z < 0 || z >= depth.input || y < 0 || y >= height.input) {
            std::memset(line, padding, line_bytes);
          } else {
            GatherLine(width, source + (z * height.input + y) * width.input * channels, at(2, 0),
                       sizes[2].input, channels, padding, line);
          }
        }
      }
    }
    source = tile;
  }
  if (flip != 0) {
    std::transform(source, source + bytes, tile, [](uint8_t byte) { return byte ^ 0x80; });
  }
  return tile;
}

void FindOrigins(const ProductShape& tile, std::vector<int32_t>& origins) {
  const auto& [depth, height, width] = tile.window.axes;
  const int64_t pixel = tile.input_channels();
  origins.resize(tile.positions());
  int32_t* origin = origins.data();
  const auto add_line = [&origin](int64_t first, int64_t step, int64_t count) {
    auto next = static_cast<uint32_t>(first);
    for (const int32_t* end = origin + count; origin != end; next += step) *origin++ = next;
  };
  if (tile.window.taps() == 1) return add_line(0, pixel, tile.positions());
  for (int64_t n = 0; n < tile.batch; ++n) {
    for (int64_t d = 0; d < depth.output; ++d) {
      for (int64_t h = 0; h < height.output; ++h) {
        const int64_t line =
            (n * depth.input + d * depth.stride) * height.input + h * height.stride;
        add_line(line * width.input * pixel, width.stride * pixel, width.output);
      }
    }
  }
}

void FindTapOffsets(const ProductShape& tile, std::vector<int32_t>& offsets) {
  const auto& [depth, height, width] = tile.window.axes;
  offsets.clear();
  for (int64_t d = 0; d < depth.kernel; ++d) {
    for (int64_t h = 0; h < height.kernel; ++h) {
      const int64_t line = d * depth.dilation * height.input + h * height.dilation;
      for (int64_t w = 0; w < width.kernel; ++w) {
        offsets.push_back(static_cast<int32_t>((line * width.input + w * width.dilation) *
                                               tile.input_channels()));
      }
    }
  }
}

int64_t TapsPerRun(const ProductShape& tile) {
  const WindowAxis& width = tile.window.axes[2];
  return tile.groups == 1 && width.dilation == 1 ? width.kernel : 1;
}

int64_t FindRuns(const ProductShape& tile, std::vector<int32_t>& offsets) {
  const int64_t taps = TapsPerRun(tile);
  FindTapOffsets(tile, offsets);
  for (int64_t tap = 0; tap < std::ssize(offsets); tap += taps) offsets[tap / taps] = offsets[tap];
  offsets.resize(offsets.size() / taps);
  return taps * tile.group_inputs;
}

}  // namespace octavo::cpu
