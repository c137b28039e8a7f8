// ONNX's GridSample. As in PyTorch, padding applies to each tap, and not to the point itself.

#include <algorithm>
#include <cmath>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "kernels/resample.h"
#include "kernels/stop_pacer.h"

namespace octavo {
namespace {

enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

struct GridTap {
  int64_t offset;
  float weight;
};

// Four for each of three axes.
using GridTaps = absl::InlinedVector<GridTap, 64>;

struct GridRule {
  Interpolation interpolation = Interpolation::kNearest;
  GridPadding padding = GridPadding::kZeros;
  bool aligns_corners = false;

  // The pixel that stands for `position`, or -1 for a zero.
  int64_t Pad(int64_t position, int64_t size) const {
    if (position >= 0 && position < size) return position;
    if (padding == GridPadding::kZeros) return -1;
    if (padding == GridPadding::kBorder || size == 1) {
      return std::clamp<int64_t>(position, 0, size - 1);
    }
    // The mirrors stand on the outer pixels' centres, or else on their outer edges.
    const int64_t period = aligns_corners ? 2 * (size - 1) : 2 * size;
    const int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase - (aligns_corners ? 0 : 1);
  }

  float Weight(float distance) const {
    constexpr float kCubic = -0.75F;
    if (interpolation == Interpolation::kNearest) return 1;
    if (interpolation == Interpolation::kLinear) return 1 - distance;
    if (distance <= 1) return ((kCubic + 2) * distance - (kCubic + 3)) * distance * distance + 1;
    return kCubic * (((distance - 5) * distance + 8) * distance - 4);
  }

  // Extends the taps over the outer axes by one axis more. NaN is a point far before the start.
  GridTaps Extend(const GridTaps& outer, float normalized, int64_t size) const {
    constexpr auto kFar = static_cast<float>(kMaxElements);
    const auto pixels = static_cast<float>(size);
    float x =
        aligns_corners ? (normalized + 1) / 2 * (pixels - 1) : ((normalized + 1) * pixels - 1) / 2;
    x = x > -kFar ? std::min(x, kFar) : -kFar;
    const bool is_nearest = interpolation == Interpolation::kNearest;
    const float base = is_nearest ? std::nearbyint(x) : std::floor(x);
    const int before = interpolation == Interpolation::kCubic ? 1 : 0;
    GridTaps taps;
    for (int step = -before; step <= (is_nearest ? 0 : before + 1); ++step) {
      const int64_t pixel = Pad(static_cast<int64_t>(base) + step, size);
      if (pixel < 0) continue;
      const float weight = Weight(std::abs(x - base - static_cast<float>(step)));
      for (const GridTap& tap : outer) {
        taps.push_back({tap.offset * size + pixel, tap.weight * weight});
      }
    }
    return taps;
  }
};

class GridSampleOp final : public Op {
 public:
  explicit GridSampleOp(GridRule rule) : rule_(rule) {}

  std::string_view name() const override { return "GridSample"; }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_RETURN_IF_ERROR(CheckLeastRank(inputs[0], 3));
    const Shape& input = inputs[0].shape;
    const Shape& grid = inputs[1].shape;
    const int64_t axes = std::ssize(input) - 2;
    if (axes > 3) return Unsupported(axes, " spatial axes are not supported");
    if (ElementCount(std::span(input).subspan(2)) == 0) {
      return Invalid("input ", FormatShape(input), " has no pixels");
    }
    if (grid.size() != input.size() || grid.front() != input.front() || grid.back() != axes) {
      return Invalid("grid ", FormatShape(grid), " must have the rank and first size of input ",
                     FormatShape(input), ", and end in ", axes);
    }
    Shape shape(grid.begin(), grid.end() - 1);
    shape.insert(shape.begin() + 1, input[1]);
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& shape = args.inputs[0].shape;
    const int64_t channels = shape.back();
    return InfallibleKernel([rule = rule_, sizes = Shape(shape.begin() + 1, shape.end() - 1),
                             channels, points = args.outputs[0].count() / channels,
                             images = shape[0]](const RunArgs& run) {
      constexpr int64_t kWorkPerTap = 8;
      StopPacer pacer(run.stop);
      for (int64_t point = 0; point < points; ++point) {
        GridTaps taps = {{point / (points / images), 1}};
        // A point lists the last axis first.
        const float* coordinate = run.input<float>(1) + (point + 1) * sizes.size();
        for (const int64_t size : sizes) taps = rule.Extend(taps, *--coordinate, size);
        if (!pacer.Allows(std::ssize(taps) * (channels + kWorkPerTap))) return;
        float* to = run.output<float>() + point * channels;
        std::fill_n(to, channels, 0.0F);
        for (const GridTap& tap : taps) {
          const float* from = run.input<float>(0) + tap.offset * channels;
          for (int64_t c = 0; c < channels; ++c) to[c] += tap.weight * from[c];
        }
      }
    });
  }

 private:
  GridRule rule_;
};

}  // namespace

absl::Status LowerGridSample(Lowering& lowering) {
  GridRule rule{.aligns_corners = lowering.attributes.Flag("align_corners")};
  // Opset 20 dropped the "bi".
  const std::string mode = lowering.attributes.String("mode", "linear");
  if (mode == "linear" || mode == "bilinear") {
    rule.interpolation = Interpolation::kLinear;
  } else if (mode == "cubic" || mode == "bicubic") {
    rule.interpolation = Interpolation::kCubic;
  } else if (mode != "nearest") {
    return Invalid("attribute 'mode' is '", mode, "' but must be one of nearest, linear, cubic");
  }
  const std::string padding = lowering.attributes.String("padding_mode", "zeros");
  if (padding == "border") {
    rule.padding = GridPadding::kBorder;
  } else if (padding == "reflection") {
    rule.padding = GridPadding::kReflection;
  } else if (padding != "zeros") {
    return Invalid("attribute 'padding_mode' is '", padding,
                   "' but must be one of zeros, border, reflection");
  }
  return lowering.Emit(std::make_shared<GridSampleOp>(rule));
}

}  // namespace octavo
