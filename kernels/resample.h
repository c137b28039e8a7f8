// Which inputs each output position of a resized axis reads, and with what weights.
#pragma once

#include <cstdint>
#include <vector>

namespace octavo {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// How an output position maps to an input coordinate. The names are ONNX's.
enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNn,
  kTfCropAndResize,
};

enum class NearestRule : uint8_t {
  kRoundPreferFloor,
  kRoundPreferCeil,
  kFloor,
  kCeil,
  // Opset 10's: floor when enlarging and ceil when shrinking.
  kByDirection,
};

struct ResampleRule {
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  NearestRule nearest = NearestRule::kRoundPreferFloor;
  float cubic_coefficient = -0.75F;
  // Taps past the edge get no weight, where they would otherwise repeat the edge.
  bool exclude_outside = false;
  // Widens the filter when shrinking.
  bool antialias = false;
};

struct ResampleAxis {
  int64_t input = 1;
  int64_t output = 1;
  float scale = 1;
  // The part of the input to read, as fractions, for kTfCropAndResize.
  float crop_start = 0;
  float crop_end = 1;
};

struct ResampleTable {
  int64_t taps = 1;
  // `taps` of each per output position. Every source lies within the input.
  std::vector<int64_t> sources;
  std::vector<float> weights;
  // The output positions that a crop places beyond the input.
  std::vector<int64_t> outside;
};

// The table's taps per output position, to bound its size beforehand.
int64_t ResampleTaps(const ResampleRule& rule, const ResampleAxis& axis);

// The input is not empty, the scale is positive and the crop is finite.
ResampleTable MakeResampleTable(const ResampleRule& rule, const ResampleAxis& axis);

}  // namespace octavo
