#include <algorithm>

#include "graph/ops/conv.h"

namespace octavo {

Permutation RowOrder(size_t rank) {
  Permutation order = IdentityPermutation(rank);
  if (rank < 2) return order;
  std::swap(order[0], order[1]);
  std::ranges::rotate(order, order.begin() + 2);
  return order;
}

Shape ConvWeightShape(const ConvAttributes& attributes, const Shape& weights) {
  return attributes.weights_are_rows ? Permute(weights, Inverse(RowOrder(weights.size())))
                                     : weights;
}

absl::StatusOr<WindowAttributes> ReadWindowAttributes(Attributes& attributes) {
  WindowAttributes window{.strides = attributes.Ints("strides"),
                          .dilations = attributes.Ints("dilations")};
  const Shape pads = attributes.Ints("pads");
  const std::string auto_pad = attributes.String("auto_pad", "NOTSET");
  if (auto_pad == "NOTSET" || auto_pad.empty()) {
    if (pads.size() % 2 != 0) {
      return Invalid("pads ", FormatShape(pads), " must have two entries per spatial axis");
    }
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    window.pads_before.assign(pads.begin(), middle);
    window.pads_after.assign(middle, pads.end());
    return window;
  }
  if (std::ranges::any_of(pads, [](int64_t pad) { return pad != 0; })) {
    return Invalid("pads ", FormatShape(pads), " cannot be given with auto_pad ", auto_pad);
  }
  if (auto_pad == "SAME_UPPER") {
    window.padding = Padding::kSameUpper;
  } else if (auto_pad == "SAME_LOWER") {
    window.padding = Padding::kSameLower;
  } else if (auto_pad != "VALID") {
    return Invalid("auto_pad '", auto_pad, "' must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
  }
  return window;
}

absl::StatusOr<ConvAttributes> ReadConvAttributes(Attributes& attributes) {
  ABSL_ASSIGN_OR_RETURN(WindowAttributes window, ReadWindowAttributes(attributes));
  return ConvAttributes{std::move(window), attributes.Int("group", 1),
                        attributes.Ints("kernel_shape")};
}

absl::StatusOr<Window> ResolveConv(const ConvAttributes& attributes, const Shape& input,
                                   const Shape& weights) {
  if (input.size() < 3 || weights.size() != input.size()) {
    return Invalid("input ", FormatShape(input), " and weights ", FormatShape(weights),
                   " must have the same rank, at least 3");
  }
  const int64_t groups = attributes.groups;
  if (groups < 1 || weights[0] % groups != 0 || input[1] % groups != 0) {
    return Invalid(groups, " groups must be positive and divide the ", input[1], " input and ",
                   weights[0], " output channels");
  }
  if (input[1] / groups != weights[1]) {
    return Invalid("input ", FormatShape(input), " has ", input[1] / groups,
                   " channels per group, but weights ", FormatShape(weights), " take ", weights[1]);
  }
  const auto kernel = std::span(weights).subspan(2);
  if (!attributes.kernel_shape.empty() && !std::ranges::equal(attributes.kernel_shape, kernel)) {
    return Invalid("kernel_shape ", FormatShape(attributes.kernel_shape),
                   " must match the weights ", FormatShape(weights));
  }
  return ResolveWindow(attributes.window, std::span(input).subspan(2), kernel);
}

Shape ConvOutputShape(const Window& window, const Shape& input, const Shape& weights) {
  Shape shape = window.OutputShape();
  shape.insert(shape.begin(), {input[0], weights[0]});
  return shape;
}

}  // namespace octavo
