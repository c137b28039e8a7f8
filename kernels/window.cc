#include "kernels/window.h"

#include <algorithm>
#include <string_view>

#include "kernels/errors.h"

namespace octavo {
namespace {

// Keeps every product of two geometry values within int64.
constexpr int64_t kMaxExtent = (int64_t{1} << 31) - 1;

absl::Status CheckList(std::string_view name, std::span<const int64_t> values, size_t rank,
                       int64_t least) {
  if (!values.empty() && values.size() != rank) {
    return Invalid(name, " ", FormatShape(values), " must have one entry for each of the ", rank,
                   " spatial axes");
  }
  for (const int64_t value : values) {
    if (value < least || value > kMaxExtent) {
      return Invalid(name, " ", FormatShape(values), " must be between ", least, " and ",
                     kMaxExtent);
    }
  }
  return absl::OkStatus();
}

void PadToSame(Padding padding, WindowAxis& axis) {
  const int64_t total =
      std::max<int64_t>(axis.reach(CeilDiv(axis.input, axis.stride)) - axis.input, 0);
  axis.pad_before = padding == Padding::kSameUpper ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

}  // namespace

Shape Window::OutputShape() const {
  Shape shape;
  for (const WindowAxis& axis : std::span(axes).last(rank)) shape.push_back(axis.output);
  return shape;
}

bool Window::IsPointwise() const {
  return std::ranges::all_of(axes, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  });
}

absl::StatusOr<Window> ResolveWindow(const WindowAttributes& attributes,
                                     std::span<const int64_t> input,
                                     std::span<const int64_t> kernel) {
  const size_t rank = input.size();
  if (rank < 1 || kernel.size() != rank) {
    return Invalid("kernel ", FormatShape(kernel), " and spatial input ", FormatShape(input),
                   " must have the same rank, at least 1");
  }
  if (rank > 3) return Unsupported(rank, " spatial axes are above the limit of 3");
  ABSL_RETURN_IF_ERROR(CheckList("spatial input", input, rank, 0));
  ABSL_RETURN_IF_ERROR(CheckList("kernel", kernel, rank, 1));
  ABSL_RETURN_IF_ERROR(CheckList("strides", attributes.strides, rank, 1));
  ABSL_RETURN_IF_ERROR(CheckList("dilations", attributes.dilations, rank, 1));
  ABSL_RETURN_IF_ERROR(CheckList("leading pads", attributes.pads_before, rank, 0));
  ABSL_RETURN_IF_ERROR(CheckList("trailing pads", attributes.pads_after, rank, 0));
  ABSL_RETURN_IF_ERROR(WithContext(CheckShape(kernel), "kernel"));

  Window window{.rank = static_cast<int>(rank)};
  for (size_t i = 0; i < rank; ++i) {
    const auto entry = [i](const Shape& list, int64_t omitted) {
      return list.empty() ? omitted : list[i];
    };
    WindowAxis& axis = window.axes[3 - rank + i];
    axis = {.input = input[i],
            .kernel = kernel[i],
            .stride = entry(attributes.strides, 1),
            .dilation = entry(attributes.dilations, 1),
            .pad_before = entry(attributes.pads_before, 0),
            .pad_after = entry(attributes.pads_after, 0)};
    if (axis.span() > kMaxExtent) {
      return Invalid("the dilated kernel spans ", axis.span(), ", above the limit of ", kMaxExtent);
    }
    if (attributes.padding != Padding::kExplicit) PadToSame(attributes.padding, axis);

    const int64_t padded = axis.pad_before + axis.input + axis.pad_after;
    const int64_t slack = padded - axis.span() + (attributes.ceil_mode ? axis.stride - 1 : 0);
    if (slack < 0 && !attributes.allow_empty) {
      return Invalid("the kernel spans ", axis.span(), " along spatial axis ", i,
                     ", more than the padded input's ", padded);
    }
    axis.output = slack < 0 ? 0 : slack / axis.stride + 1;
    if (attributes.ceil_mode && axis.output > 0 &&
        (axis.output - 1) * axis.stride >= axis.pad_before + axis.input) {
      --axis.output;
    }
  }
  ABSL_RETURN_IF_ERROR(WithContext(CheckShape(window.OutputShape()), "spatial output"));
  return window;
}

}  // namespace octavo
