#include "kernels/product/gather.h"

#include <algorithm>
#include <cstring>

namespace octavo::product {
namespace {

// An axis with one tap keeps only the positions that it reads.
int64_t SourceStep(const WindowAxis& axis) { return axis.kernel == 1 ? axis.stride : 1; }

// Positions first, first + step and so on along one axis of an image, which may lie in its padding.
struct Steps {
  int64_t first;
  int64_t step;
  int64_t count;
};

void GatherLine(const uint8_t* line, int64_t size, const Steps& steps, int64_t channels,
                uint8_t padding, uint8_t* tile) {
  const auto [first, step, count] = steps;
  const auto steps_to = [&](int64_t distance) {
    return distance <= 0 ? 0 : std::min(step == 1 ? distance : CeilDiv(distance, step), count);
  };
  const int64_t begin = steps_to(-first);
  const int64_t end = steps_to(size - first);
  if (begin > 0) std::memset(tile, padding, begin * channels);
  const int64_t run = step == 1 ? end - begin : 1;
  for (int64_t i = begin; i < end; i += run) {
    std::memcpy(tile + i * channels, line + (first + i * step) * channels, run * channels);
  }
  if (end < count) std::memset(tile + end * channels, padding, (count - end) * channels);
}

// Copies a grid of one batch entry's pixels, and returns the end of the copy.
uint8_t* GatherGrid(const ProductShape& shape, const ProductOperands& operands, int64_t entry,
                    const std::array<Steps, 3>& grid, uint8_t* tile) {
  const auto& [depth, height, width] = shape.window.axes;
  const int64_t channels = shape.input_channels();
  const uint8_t* image = static_cast<const uint8_t*>(operands.input) +
                         entry * shape.window.input_positions() * channels;
  const auto padding = ValueFor<uint8_t>(operands.input_zero_points, entry, shape.batch, 0);
  const int64_t line_bytes = grid[2].count * channels;
  for (int64_t d = 0; d < grid[0].count; ++d) {
    for (int64_t h = 0; h < grid[1].count; ++h, tile += line_bytes) {
      const int64_t z = grid[0].first + d * grid[0].step;
      const int64_t y = grid[1].first + h * grid[1].step;
      if (z < 0 || z >= depth.input || y < 0 || y >= height.input) {
        std::memset(tile, padding, line_bytes);
      } else {
        GatherLine(image + (z * height.input + y) * width.input * channels, width.input, grid[2],
                   channels, padding, tile);
      }
    }
  }
  return tile;
}

void CopyUnsigned(DataType type, const uint8_t* source, int64_t count, uint8_t* tile) {
  if (type == DataType::kInt8) {
    std::transform(source, source + count, tile, [](uint8_t byte) { return byte ^ 0x80; });
  } else if (source != tile) {
    std::copy_n(source, count, tile);
  }
}

}  // namespace

ProductShape Unfolded(const ProductShape& shape) {
  ProductShape unfolded{
      shape.positions(), {}, shape.groups, shape.group_inputs, shape.group_outputs};
  if (shape.groups == 1) {
    unfolded.group_inputs = shape.depth();
    return unfolded;
  }
  for (int i = 0; i < 3; ++i) {
    unfolded.window.axes[i].input = unfolded.window.axes[i].kernel = shape.window.axes[i].kernel;
  }
  return unfolded;
}

void GatherImages(const ProductShape& shape, const ProductOperands& operands, const Band& band,
                  int64_t first, int64_t count, uint8_t* tile) {
  std::array<Steps, 3> grid;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = shape.window.axes[i];
    grid[i] = {band.start[i + 1] * axis.stride - axis.pad_before, SourceStep(axis),
               band.padded.window.axes[i].input};
  }
  uint8_t* end = tile;
  for (int64_t n = first; n < first + count; ++n) end = GatherGrid(shape, operands, n, grid, end);
  CopyUnsigned(operands.input_type, tile, end - tile, tile);
}

void GatherWindows(const ProductShape& shape, const ProductOperands& operands, int64_t first,
                   int64_t count, uint8_t* tile) {
  if (shape.window.IsPointwise()) {
    const int64_t channels = shape.input_channels();
    return CopyUnsigned(operands.input_type,
                        static_cast<const uint8_t*>(operands.input) + first * channels,
                        count * channels, tile);
  }
  uint8_t* end = tile;
  for (int64_t position = first; position < first + count; ++position) {
    std::array<Steps, 3> grid;
    int64_t rest = position;
    for (int i = 2; i >= 0; rest /= shape.window.axes[i--].output) {
      const WindowAxis& axis = shape.window.axes[i];
      grid[i] = {rest % axis.output * axis.stride - axis.pad_before, axis.dilation, axis.kernel};
    }
    end = GatherGrid(shape, operands, rest, grid, end);
  }
  CopyUnsigned(operands.input_type, tile, end - tile, tile);
}

void Unfold(const ProductShape& tile, const uint8_t* input, std::span<const int32_t> origins,
            std::span<const int32_t> runs, uint8_t* rows) {
  const int64_t length = TapsPerRun(tile) * tile.group_inputs;
  const int64_t channels = tile.input_channels();
  const int64_t group_inputs = tile.group_inputs;
  for (const int32_t origin : origins) {
    for (int64_t first = 0; first < channels; first += group_inputs) {
      const uint8_t* window = input + origin + first;
      for (const int32_t run : runs) {
        // Copies of one fixed size need no call. What runs over is overwritten, or is slack.
        for (int64_t i = 0; i < length; i += 32) std::memcpy(rows + i, window + run + i, 32);
        rows += length;
      }
    }
  }
}

std::span<int32_t> FindOrigins(const ProductShape& tile, Scratch& scratch) {
  const auto& [depth, height, width] = tile.window.axes;
  const int64_t pixel = tile.input_channels();
  const std::span origins(scratch.Take<int32_t>(tile.positions()), tile.positions());
  int32_t* origin = origins.data();
  const auto add_line = [&origin](int64_t first, int64_t step, int64_t count) {
    auto next = static_cast<uint32_t>(first);
    for (const int32_t* end = origin + count; origin != end; next += step) *origin++ = next;
  };
  if (tile.window.taps() == 1) {
    add_line(0, pixel, tile.positions());
    return origins;
  }
  for (int64_t n = 0; n < tile.batch; ++n) {
    for (int64_t d = 0; d < depth.output; ++d) {
      for (int64_t h = 0; h < height.output; ++h) {
        const int64_t line =
            (n * depth.input + d * depth.stride) * height.input + h * height.stride;
        add_line(line * width.input * pixel, width.stride * pixel, width.output);
      }
    }
  }
  return origins;
}

std::span<int32_t> FindTapOffsets(const ProductShape& tile, Scratch& scratch, int64_t multiple) {
  const auto& [depth, height, width] = tile.window.axes;
  const int64_t count = RoundUp(tile.window.taps(), multiple);
  const std::span offsets(scratch.Take<int32_t>(count), count);
  auto next = offsets.begin();
  for (int64_t d = 0; d < depth.kernel; ++d) {
    for (int64_t h = 0; h < height.kernel; ++h) {
      const int64_t line = d * depth.dilation * height.input + h * height.dilation;
      for (int64_t w = 0; w < width.kernel; ++w) {
        *next++ =
            static_cast<int32_t>((line * width.input + w * width.dilation) * tile.input_channels());
      }
    }
  }
  std::fill(next, offsets.end(), next[-1]);
  return offsets;
}

int64_t TapsPerRun(const ProductShape& tile) {
  const WindowAxis& width = tile.window.axes[2];
  return tile.groups == 1 && width.dilation == 1 ? width.kernel : 1;
}

std::span<int32_t> FindRuns(const ProductShape& tile, Scratch& scratch) {
  const int64_t taps = TapsPerRun(tile);
  const std::span offsets = FindTapOffsets(tile, scratch);
  const int64_t runs = std::ssize(offsets) / taps;
  for (int64_t run = 0; run < runs; ++run) offsets[run] = offsets[run * taps];
  return offsets.first(runs);
}

}  // namespace octavo::product
