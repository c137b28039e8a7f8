// ONNX's RoiAlign. A bin's mean of bilinear samples is a product of weights along each axis.
// Its maximum is, as ONNX defines it, the largest of the four weighted terms of any sample.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <ranges>

#include "graph/ops/operands.h"
#include "kernels/stop_pacer.h"

namespace octavo {
namespace {

constexpr int64_t kMaxSamplingRatio = 1024;

struct RoiRule {
  // Height and width.
  int64_t bins[2];
  // Samples along each axis of a bin, or 0 for about one for each pixel.
  int64_t samples;
  float scale;
  bool is_half_pixel;
  bool takes_maximum;
};

// Of one pixel in the samples of a bin. The least is above the largest if no sample reads it.
struct PixelWeights {
  float mean = 0;
  float least = 2;
  float largest = 0;

  bool is_read() const { return least <= largest; }

  void Add(double weight, int64_t samples) {
    mean += static_cast<float>(weight / static_cast<double>(samples));
    least = std::min(least, static_cast<float>(weight));
    largest = std::max(largest, static_cast<float>(weight));
  }
};

// What one bin takes from each pixel of an axis, from `first` on.
struct BinWeights {
  int64_t first = 0;
  std::span<PixelWeights> pixels;
  // Some sample lies outside the image, or there is none, and so counts as zero.
  bool has_zero = true;
};

// One axis of one region.
class RoiAxis {
 public:
  RoiAxis(const RoiRule& rule, int axis, float from, float to, int64_t pixels) : pixels_(pixels) {
    const float shift = rule.is_half_pixel ? 0.5F : 0;
    start_ = from * rule.scale - shift;
    float length = to * rule.scale - shift - start_;
    if (!rule.is_half_pixel) length = std::max(length, 1.0F);
    bin_ = length / static_cast<float>(rule.bins[axis]);
    samples_ = rule.samples;
    if (samples_ == 0 && is_finite()) {
      samples_ = static_cast<int64_t>(std::clamp<float>(std::ceil(bin_), 0, kMaxElements));
    }
  }

  bool is_finite() const { return std::isfinite(start_) && std::isfinite(bin_); }

  // `room` has an entry for each pixel.
  BinWeights Weigh(int64_t bin, PixelWeights* room, StopPacer& pacer) const {
    if (samples_ == 0) return {};
    const auto last = static_cast<double>(pixels_ - 1);
    const auto pixel = [&](double x) { return static_cast<int64_t>(std::clamp(x, 0.0, last)); };
    const auto at = [&](int64_t sample) {
      const double place = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples_);
      return start_ + (static_cast<double>(bin) + place) * bin_;
    };
    const int64_t first = pixel(std::min(at(0), at(samples_ - 1)));
    const int64_t end = std::min(pixel(std::max(at(0), at(samples_ - 1))) + 2, pixels_);
    std::fill(room + first, room + end, PixelWeights());
    // A region may be far larger than the image, so only the samples near it are visited.
    const auto samples = std::views::iota(int64_t{0}, samples_);
    const auto count_below = [&](double limit) {
      const auto is_below = [&](int64_t sample) { return at(sample) < limit; };
      return std::ranges::partition_point(samples, is_below) - samples.begin();
    };
    const int64_t begin = bin_ > 0 ? static_cast<int64_t>(count_below(-1)) : 0;
    const int64_t stop = bin_ > 0 ? static_cast<int64_t>(count_below(last + 2)) : samples_;
    int64_t inside = 0;
    for (int64_t sample = begin; sample < stop && pacer.Allows(1); ++sample) {
      const double x = at(sample);
      if (x < -1 || x > last + 1) continue;
      const int64_t low = pixel(x);
      const double beyond = std::clamp(x, 0.0, last) - static_cast<double>(low);
      room[low].Add(1 - beyond, samples_);
      room[std::min(low + 1, pixels_ - 1)].Add(beyond, samples_);
      ++inside;
    }
    return {first, {room + first, room + end}, inside < samples_};
  }

 private:
  int64_t pixels_;
  float start_;
  float bin_;
  int64_t samples_;
};

// Images, regions, and the image of each region.
class RoiAlignOp final : public Op {
 public:
  explicit RoiAlignOp(RoiRule rule) : rule_(rule) {}

  std::string_view name() const override { return "RoiAlign"; }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const Operand& images = inputs[0];
    if (images.type != DataType::kFloat32) {
      return Unsupported("type ", images.type, " is not supported; use float32");
    }
    if (images.rank() != 4 || images.shape[2] == 0 || images.shape[3] == 0) {
      return Invalid("input ", FormatShape(images.shape), " must be of rank 4, and have pixels");
    }
    const int64_t regions = inputs[2].count();
    if (inputs[2].type != DataType::kInt64 || inputs[2].rank() != 1 ||
        inputs[1].type != DataType::kFloat32 || inputs[1].shape != Shape{regions, 4}) {
      return Invalid("'rois' and 'batch_indices' are ", FormatInfo(inputs[1]), " and ",
                     FormatInfo(inputs[2]), " but must be float32[n,4] and int64[n]");
    }
    return TensorInfos{{images.type, {regions, images.shape[1], rule_.bins[0], rule_.bins[1]}}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& shape = args.inputs[0].shape;
    return Kernel{.run = [rule = rule_, shape, regions = args.outputs[0].shape[0]](
                             const RunArgs& run) { return Align(rule, shape, regions, run); },
                  .scratch_bytes = (shape[1] + shape[2]) * sizeof(PixelWeights)};
  }

 private:
  static void TakeMean(PixelWeights row, PixelWeights column, std::span<const float> pixel,
                       float* to) {
    const float weight = row.mean * column.mean;
    for (size_t c = 0; c < pixel.size() && weight != 0; ++c) to[c] += weight * pixel[c];
  }

  // A negative value is largest under the least weight.
  static void TakeLarger(PixelWeights row, PixelWeights column, std::span<const float> pixel,
                         float* to) {
    if (!row.is_read() || !column.is_read()) return;
    const float least = row.least * column.least;
    const float largest = row.largest * column.largest;
    for (size_t c = 0; c < pixel.size(); ++c) {
      to[c] = std::max({to[c], least * pixel[c], largest * pixel[c]});
    }
  }

  static absl::Status Align(const RoiRule& rule, const Shape& shape, int64_t regions,
                            const RunArgs& run) {
    const int64_t height = shape[1];
    const int64_t width = shape[2];
    const int64_t channels = shape[3];
    auto* room = static_cast<PixelWeights*>(run.scratch);
    auto* to = run.output<float>();
    StopPacer pacer(run.stop);
    for (int64_t region = 0; region < regions; ++region) {
      const int64_t image = run.input<int64_t>(2)[region];
      if (image < 0 || image >= shape[0]) {
        return Invalid("batch index ", image, " is out of range for ", shape[0], " images");
      }
      const float* box = run.input<float>(1) + 4 * region;
      const RoiAxis down(rule, 0, box[1], box[3], height);
      const RoiAxis across(rule, 1, box[0], box[2], width);
      if (!down.is_finite() || !across.is_finite()) {
        return Invalid("region ", region, " is not finite");
      }
      for (int64_t bin = 0; bin < rule.bins[0] * rule.bins[1]; ++bin, to += channels) {
        const BinWeights rows = down.Weigh(bin / rule.bins[1], room, pacer);
        const BinWeights columns = across.Weigh(bin % rule.bins[1], room + height, pacer);
        if (!pacer.Allows(std::ssize(rows.pixels) * std::ssize(columns.pixels) * channels)) {
          return absl::CancelledError();
        }
        const bool from_zero = !rule.takes_maximum || rows.has_zero || columns.has_zero;
        std::fill_n(to, channels, from_zero ? 0 : -std::numeric_limits<float>::infinity());
        for (int64_t y = rows.first; const PixelWeights& row : rows.pixels) {
          const float* from =
              run.input<float>(0) + ((image * height + y++) * width + columns.first) * channels;
          for (const PixelWeights& column : columns.pixels) {
            (rule.takes_maximum ? TakeLarger : TakeMean)(row, column, {from, from + channels}, to);
            from += channels;
          }
        }
      }
    }
    return absl::OkStatus();
  }

  RoiRule rule_;
};

}  // namespace

absl::Status LowerRoiAlign(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  const std::string mode = attributes.String("mode", "avg");
  if (mode != "avg" && mode != "max") {
    return Invalid("attribute 'mode' is '", mode, "' but must be avg or max");
  }
  const std::string coordinates = attributes.String(
      "coordinate_transformation_mode", lowering.opset() < 16 ? "output_half_pixel" : "half_pixel");
  if (coordinates != "half_pixel" && coordinates != "output_half_pixel") {
    return Invalid("attribute 'coordinate_transformation_mode' is '", coordinates,
                   "' but must be half_pixel or output_half_pixel");
  }
  const RoiRule rule{{attributes.Int("output_height", 1), attributes.Int("output_width", 1)},
                     attributes.Int("sampling_ratio", 0),
                     attributes.Float("spatial_scale", 1),
                     coordinates == "half_pixel",
                     mode == "max"};
  if (rule.bins[0] < 1 || rule.bins[1] < 1 || rule.samples < 0) {
    return Invalid("the output's size ", FormatShape(rule.bins),
                   " must be positive, and "
                   "'sampling_ratio' ",
                   rule.samples, " not negative");
  }
  if (rule.samples > kMaxSamplingRatio) {
    return Unsupported("a 'sampling_ratio' above ", kMaxSamplingRatio, " is not supported");
  }
  return lowering.Emit(std::make_shared<RoiAlignOp>(rule));
}

}  // namespace octavo
