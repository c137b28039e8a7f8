// What ONNX's Resize asks for: its attributes, and the size and scale of each axis.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/attributes.h"
#include "graph/op.h"
#include "kernels/resample.h"

namespace octavo {

enum class AspectRatio : uint8_t { kStretch, kNotLarger, kNotSmaller };

struct ResizeAttributes {
  ResampleRule rule;
  AspectRatio aspect_ratio = AspectRatio::kStretch;
  // Empty for all.
  std::vector<int64_t> axes;
  float extrapolation_value = 0;

  bool crops() const { return rule.coordinates == Coordinates::kTfCropAndResize; }
};

absl::StatusOr<ResizeAttributes> ReadResizeAttributes(Attributes& attributes, int opset);

// One entry per axis of `shape`, from the constant roi, scales and sizes in inputs 1 to 3.
absl::StatusOr<std::vector<ResampleAxis>> ResolveResize(const ResizeAttributes& attributes,
                                                        const Shape& shape, const Operands& inputs);

}  // namespace octavo
