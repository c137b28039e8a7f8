#include "kernels/resample.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/shape.h"

namespace octavo {
namespace {

// In float32, as the frameworks that export models have it: that decides which way a tie falls.
float InputCoordinate(Coordinates coordinates, const ResampleAxis& axis, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  const float half_pixel = (x + 0.5F) / axis.scale - 0.5F;
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      return half_pixel;
    case Coordinates::kHalfPixelSymmetric:
      return input / 2 * (1 - output / (axis.scale * input)) + half_pixel;
    case Coordinates::kPytorchHalfPixel:
      return axis.output > 1 ? half_pixel : 0;
    case Coordinates::kAlignCorners:
      return axis.output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Coordinates::kAsymmetric:
      return x / axis.scale;
    case Coordinates::kTfHalfPixelForNn:
      return (x + 0.5F) / axis.scale;
    case Coordinates::kTfCropAndResize:
      break;
  }
  if (axis.output == 1) return (axis.crop_start + axis.crop_end) / 2 * (input - 1);
  return axis.crop_start * (input - 1) +
         x * (axis.crop_end - axis.crop_start) * (input - 1) / (output - 1);
}

double Nearest(NearestRule rule, float scale, double x) {
  // A coordinate that is a half but for float32's error is still a tie.
  constexpr double kSlack = 1e-6;
  switch (rule) {
    case NearestRule::kRoundPreferFloor:
      return std::ceil(x - 0.5 - kSlack);
    case NearestRule::kRoundPreferCeil:
      return std::floor(x + 0.5 + kSlack);
    case NearestRule::kFloor:
      return std::floor(x);
    case NearestRule::kCeil:
      return std::ceil(x);
    case NearestRule::kByDirection:
      break;
  }
  return scale < 1 ? std::ceil(x) : std::floor(x);
}

// The triangle, or Keys's cubic.
double Filter(const ResampleRule& rule, double distance) {
  if (rule.interpolation == Interpolation::kLinear) return std::max(1 - distance, 0.0);
  const double a = rule.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

double FilterScale(const ResampleRule& rule, const ResampleAxis& axis) {
  return rule.antialias ? std::min(axis.scale, 1.0F) : 1;
}

}  // namespace

int64_t ResampleTaps(const ResampleRule& rule, const ResampleAxis& axis) {
  if (rule.interpolation == Interpolation::kNearest) return 1;
  const double radius = rule.interpolation == Interpolation::kLinear ? 1 : 2;
  return 2 * static_cast<int64_t>(
                 std::min<double>(std::ceil(radius / FilterScale(rule, axis)), kMaxElements));
}

ResampleTable MakeResampleTable(const ResampleRule& rule, const ResampleAxis& axis) {
  ResampleTable table{.taps = ResampleTaps(rule, axis)};
  const auto last = static_cast<double>(axis.input - 1);
  const auto add_tap = [&](double source, double weight) {
    table.sources.push_back(static_cast<int64_t>(std::clamp(source, 0.0, last)));
    table.weights.push_back(static_cast<float>(weight));
  };
  for (int64_t position = 0; position < axis.output; ++position) {
    double x = InputCoordinate(rule.coordinates, axis, position);
    if (rule.coordinates == Coordinates::kTfCropAndResize && !(x >= 0 && x <= last)) {
      table.outside.push_back(position);
      x = 0;
    }
    if (rule.interpolation == Interpolation::kNearest) {
      add_tap(Nearest(rule.nearest, axis.scale, x), 1);
      continue;
    }
    double total = 0;
    for (int64_t offset = 1 - table.taps / 2; offset <= table.taps / 2; ++offset) {
      const double source = std::floor(x) + static_cast<double>(offset);
      const bool excluded = rule.exclude_outside && (source < 0 || source > last);
      add_tap(source, excluded ? 0 : Filter(rule, std::abs(source - x) * FilterScale(rule, axis)));
      total += table.weights.back();
    }
    for (float& weight : std::span(table.weights).last(table.taps)) {
      weight = static_cast<float>(weight / total);
    }
  }
  return table;
}

}  // namespace octavo
