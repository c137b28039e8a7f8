// Geometry of a sliding window, shared by convolution and pooling.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/shape.h"

namespace octavo {

enum class Padding : uint8_t { kExplicit, kSameUpper, kSameLower };

// What a model states. Each list has one entry per spatial axis; empty means ones, or no padding.
struct WindowAttributes {
  Shape strides;
  Shape dilations;
  Padding padding = Padding::kExplicit;
  Shape pads_before;
  Shape pads_after;
  // Keeps a last, partial window if it starts inside the input or the leading padding.
  bool ceil_mode = false;
  // A window wider than the padded input gives an empty output, and not an error.
  bool allow_empty = false;
};

// Output position o reads input positions o * stride + tap * dilation - pad_before.
struct WindowAxis {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t output = 1;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  // Padded positions that `outputs` neighbouring outputs read.
  int64_t reach(int64_t outputs) const { return (outputs - 1) * stride + span(); }
  bool operator==(const WindowAxis&) const = default;
};

// Depth, height and width. A window of lower rank leaves the leading axes at size 1.
struct Window {
  std::array<WindowAxis, 3> axes;
  int rank = 0;

  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t input_positions() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_positions() const { return axes[0].output * axes[1].output * axes[2].output; }
  // The output size of each of the `rank` axes.
  Shape OutputShape() const;
  // Each output reads the input at its own position and nothing else.
  bool IsPointwise() const;
};

// `input` and `kernel` hold the sizes of one to three spatial axes. The output has passed
// CheckShape.
absl::StatusOr<Window> ResolveWindow(const WindowAttributes& attributes,
                                     std::span<const int64_t> input,
                                     std::span<const int64_t> kernel);

}  // namespace octavo
