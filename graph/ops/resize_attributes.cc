#include "graph/ops/resize_attributes.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "absl/strings/str_join.h"
#include "graph/ops/operands.h"

namespace octavo {
namespace {

// `names` follows the order of the enumeration, whose first value is the default.
template <typename Enum>
absl::Status ReadChoice(Attributes& attributes, std::string_view attribute,
                        std::initializer_list<std::string_view> names, Enum& choice) {
  const std::string name = attributes.String(attribute, *names.begin());
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    return Invalid("attribute '", attribute, "' is '", name, "' but must be one of ",
                   absl::StrJoin(names, ", "));
  }
  choice = static_cast<Enum>(found - names.begin());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> ReadFloats(const Operand& operand, std::string_view role,
                                              size_t count) {
  if (!IsFloat(operand.type) || operand.shape != Shape{static_cast<int64_t>(count)}) {
    return Invalid(role, " is ", FormatInfo(operand), " but must hold ", count, " floats");
  }
  std::vector<float> values = operand.constant->ToFloats();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    return Invalid(role, " [", absl::StrJoin(values, ","), "] must be finite");
  }
  return values;
}

absl::Status SetScale(ResampleAxis& axis, float scale, float rounding) {
  axis.scale = scale;
  const float extent = scale * static_cast<float>(axis.input);
  if (!(scale > 0 && extent <= static_cast<float>(kMaxElements))) {
    return Invalid("scale ", scale, " must be positive and give at most ", kMaxElements,
                   " elements");
  }
  // float32 cannot hold every size, so an axis that keeps its scale must not go through it.
  axis.output = scale == 1 ? axis.input : static_cast<int64_t>(extent + rounding);
  return absl::OkStatus();
}

absl::Status SetSizes(std::span<ResampleAxis* const> axes, const Shape& sizes, AspectRatio policy) {
  if (sizes.size() != axes.size()) {
    return Invalid("sizes ", FormatShape(sizes), " must have ", axes.size(), " entries");
  }
  ABSL_RETURN_IF_ERROR(WithContext(CheckShape(sizes), "sizes"));
  std::vector<float> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    ResampleAxis& axis = *axes[i];
    if (axis.input == 0 && sizes[i] != 0) {
      return Invalid("sizes ", FormatShape(sizes), " cannot enlarge an empty axis");
    }
    axis.output = sizes[i];
    axis.scale =
        axis.input == 0 ? 1 : static_cast<float>(sizes[i]) / static_cast<float>(axis.input);
    scales.push_back(axis.scale);
  }
  if (policy == AspectRatio::kStretch) return absl::OkStatus();
  const auto [least, most] = std::ranges::minmax(scales);
  for (ResampleAxis* axis : axes) {
    ABSL_RETURN_IF_ERROR(SetScale(*axis, policy == AspectRatio::kNotLarger ? least : most, 0.5F));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ResizeAttributes> ReadResizeAttributes(Attributes& attributes, int opset) {
  ResizeAttributes resize;
  ResampleRule& rule = resize.rule;
  ABSL_RETURN_IF_ERROR(
      ReadChoice(attributes, "mode", {"nearest", "linear", "cubic"}, rule.interpolation));
  if (opset < 11) {
    rule.coordinates = Coordinates::kAsymmetric;
    rule.nearest = NearestRule::kByDirection;
    return resize;
  }
  ABSL_RETURN_IF_ERROR(
      ReadChoice(attributes, "coordinate_transformation_mode",
                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"},
                 rule.coordinates));
  ABSL_RETURN_IF_ERROR(ReadChoice(attributes, "nearest_mode",
                                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"},
                                  rule.nearest));
  ABSL_RETURN_IF_ERROR(ReadChoice(attributes, "keep_aspect_ratio_policy",
                                  {"stretch", "not_larger", "not_smaller"}, resize.aspect_ratio));
  rule.cubic_coefficient = attributes.Float("cubic_coeff_a", rule.cubic_coefficient);
  rule.exclude_outside = attributes.Flag("exclude_outside");
  rule.antialias = attributes.Flag("antialias");
  resize.axes = attributes.Ints("axes");
  resize.extrapolation_value = attributes.Float("extrapolation_value", 0);
  return resize;
}

absl::StatusOr<std::vector<ResampleAxis>> ResolveResize(const ResizeAttributes& attributes,
                                                        const Shape& shape,
                                                        const Operands& inputs) {
  std::vector<ResampleAxis> all;
  for (const int64_t size : shape) all.push_back({size, size});
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<int> named,
      NormalizeAxes(attributes.axes.empty() ? IdentityPermutation(shape.size()) : attributes.axes,
                    shape.size()));
  std::vector<ResampleAxis*> axes;
  for (const int axis : named) axes.push_back(&all[axis]);

  if (attributes.crops() && inputs[1].count() > 0) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<float> roi,
                          ReadFloats(inputs[1], "roi", 2 * axes.size()));
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i]->crop_start = roi[i];
      axes[i]->crop_end = roi[axes.size() + i];
    }
  }
  // An empty tensor stands for an omitted one.
  if ((inputs[2].count() > 0) == (inputs[3].count() > 0)) {
    return Invalid("exactly one of scales and sizes must be given");
  }
  if (inputs[3].count() > 0) {
    ABSL_ASSIGN_OR_RETURN(const Shape sizes, ReadInts(inputs[3], "sizes"));
    ABSL_RETURN_IF_ERROR(SetSizes(axes, sizes, attributes.aspect_ratio));
    return all;
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> scales,
                        ReadFloats(inputs[2], "scales", axes.size()));
  for (size_t i = 0; i < axes.size(); ++i) {
    ABSL_RETURN_IF_ERROR(SetScale(*axes[i], scales[i], /*rounding=*/0));
  }
  return all;
}

}  // namespace octavo
