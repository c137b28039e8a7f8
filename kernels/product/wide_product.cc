// Exact: inputs and weights are multiplied as int16, and so few products are added in int32 that
// they cannot overflow it. These parts add up in doubles.

#include "kernels/product/wide_product.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/parallel.h"
#include "kernels/product/weight_rows.h"
#include "kernels/stop_pacer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/wide_product.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

// Times 2^15 times 2^7, it is less than 2^31.
constexpr int64_t kWidePartDepth = 510;
constexpr int64_t kWideBandRows = 8 * kBlockRows;

WideWeights PackWidePanels(const ProductShape& shape, const WeightRows& rows) {
  const int64_t depth = shape.depth();
  const int64_t channels = shape.channels();
  const int64_t columns = RoundUp(channels, kPanelColumns);
  const int64_t panel_size = RoundUp(depth, 2) * kPanelColumns;
  WideWeights weights{AlignedBuffer(columns * RoundUp(depth, 2)), std::vector<double>(columns),
                      std::vector<double>(columns)};
  int8_t* const panels = weights.panels.data<int8_t>();
  std::fill_n(panels, columns * RoundUp(depth, 2), 0);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t c = 0; c < channels; ++c) {
      panels[c / kPanelColumns * panel_size + (k / 2 * kPanelColumns + c % kPanelColumns) * 2 +
             k % 2] = rows.rows[k * channels + c];
    }
  }
  std::ranges::copy(rows.zero_points, weights.zero_points.begin());
  for (int64_t c = 0; c < channels; ++c) {
    weights.centred_sums[c] = static_cast<int32_t>(rows.row_sums[c]) -
                              weights.zero_points[c] * static_cast<double>(depth);
  }
  return weights;
}

// Some output positions, whose windows are the rows of a matrix of int16.
class WideBand {
 public:
  WideBand(const ProductShape& shape, const WideWeights& weights, const WideOperands& operands,
           Scratch& scratch)
      : shape_(shape),
        weights_(weights),
        operands_(operands),
        flip_(operands.input_type == DataType::kUint16 ? 0x8000 : 0),
        zero_(static_cast<int16_t>(operands.input_zero_point - flip_)),
        step_(RoundUp(shape.depth(), 2)),
        windows_(scratch.Take<int16_t>(std::min(kWideBandRows, shape.positions()) * step_)) {}

  void Run(int64_t first, int64_t rows, StopPacer& pacer) {
    for (int64_t row = 0; row < rows; ++row) {
      int16_t* window = windows_ + row * step_;
      GatherWindow(first + row, window);
      origins_[row] = static_cast<int32_t>(row * step_);
      input_sums_[row] = static_cast<double>(std::accumulate(window, window + step_, int64_t{0}));
    }
    for (int64_t column = 0; column < shape_.channels(); column += kPanelColumns) {
      if (!pacer.Allows(rows * step_ * kPanelColumns / 4)) return;
      SumPanel(rows, column);
      Finish(rows, column, operands_.output + first * shape_.channels() + column);
    }
  }

 private:
  void GatherWindow(int64_t position, int16_t* HWY_RESTRICT window) const {
    const auto& axes = shape_.window.axes;
    const int64_t channels = shape_.group_inputs;
    std::array<int64_t, 3> corner{};
    for (int i = 2; i >= 0; position /= axes[i--].output) {
      corner[i] = position % axes[i].output * axes[i].stride - axes[i].pad_before;
    }
    const uint16_t flip = flip_;
    for (int64_t tap = 0; tap < shape_.window.taps(); ++tap, window += channels) {
      const std::array<int64_t, 3> place = {tap / axes[2].kernel / axes[1].kernel,
                                            tap / axes[2].kernel % axes[1].kernel,
                                            tap % axes[2].kernel};
      int64_t pixel = position;
      for (int i = 0; i < 3 && pixel >= 0; ++i) {
        const int64_t at = corner[i] + place[i] * axes[i].dilation;
        pixel = at >= 0 && at < axes[i].input ? pixel * axes[i].input + at : -1;
      }
      if (pixel < 0) {
        std::fill_n(window, channels, zero_);
        continue;
      }
      const uint16_t* from = static_cast<const uint16_t*>(operands_.input) + pixel * channels;
      for (int64_t c = 0; c < channels; ++c) window[c] = static_cast<int16_t>(from[c] ^ flip);
    }
    if (step_ > shape_.depth()) *window = 0;
  }

  void SumPanel(int64_t rows, int64_t column) {
    HWY_ALIGN int32_t part[kWideBandRows * kPanelColumns];
    const int8_t* panel = weights_.panels.data<int8_t>() + column * step_;
    std::fill_n(totals_.begin(), rows * kPanelColumns, 0);
    for (int32_t k = 0; k < step_; k += kWidePartDepth) {
      MultiplyPanel({windows_, origins_.data(), {&k, 1}, std::min(kWidePartDepth, step_ - k) / 2},
                    rows, panel + k * kPanelColumns, kPanelColumns, part, kPanelColumns);
      for (int64_t i = 0; i < rows * kPanelColumns; ++i) totals_[i] += part[i];
    }
  }

  void Finish(int64_t rows, int64_t column, float* output) const {
    const int64_t channels = shape_.channels();
    const int64_t columns = std::min(kPanelColumns, channels - column);
    std::array<float, kPanelColumns> scales{};
    std::array<float, kPanelColumns> biases{};
    const auto of_channel = [](std::span<const float> values, int64_t c) {
      return values.empty() ? -0.0F : values[values.size() == 1 ? 0 : c];
    };
    for (int64_t c = 0; c < columns; ++c) {
      scales[c] = operands_.input_scale * of_channel(operands_.scales, column + c);
      biases[c] = of_channel(operands_.bias, column + c);
    }
    const double* zero_points = weights_.zero_points.data() + column;
    const double* centred_sums = weights_.centred_sums.data() + column;
    for (int64_t row = 0; row < rows; ++row, output += channels) {
      std::array<float, kPanelColumns> values{};
      for (int64_t c = 0; c < kPanelColumns; ++c) {
        const double sum = totals_[row * kPanelColumns + c] - input_sums_[row] * zero_points[c] -
                           zero_ * centred_sums[c];
        values[c] = static_cast<float>(sum) * scales[c] + biases[c];
      }
      if (columns == kPanelColumns) {
        std::ranges::copy(values, output);
      } else {
        std::copy_n(values.begin(), columns, output);
      }
    }
  }

  const ProductShape& shape_;
  const WideWeights& weights_;
  const WideOperands& operands_;
  uint16_t flip_;
  int16_t zero_;
  int64_t step_;
  int16_t* windows_;
  std::array<int32_t, kWideBandRows> origins_{};
  std::array<double, kWideBandRows> input_sums_{};
  std::array<double, kWideBandRows * kPanelColumns> totals_{};
};

void RunWideRows(const ProductShape& shape, const WideWeights& weights,
                 const WideOperands& operands, Scratch& scratch, int64_t begin, int64_t end) {
  WideBand band(shape, weights, operands, scratch);
  StopPacer pacer(operands.stop);
  const int64_t rows = CeilDiv(end - begin, CeilDiv(end - begin, kWideBandRows));
  for (int64_t first = begin; first < end && !pacer.stopped(); first += rows) {
    band.Run(first, std::min(rows, end - first), pacer);
  }
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {

HWY_EXPORT(PackWidePanels);
HWY_EXPORT(RunWideRows);

WideWeights PackWide(const ProductShape& shape, const ProductWeights& weights) {
  return HWY_DYNAMIC_DISPATCH(PackWidePanels)(shape, MakeWeightRows(shape, weights));
}

absl::Status RunWide(const ProductShape& shape, const WideWeights& weights,
                     const WideOperands& operands, Workspace& workspace) {
  constexpr int64_t kProductsPerSlice = 1 << 18;
  const int64_t grain = kProductsPerSlice / (shape.depth() * shape.channels() + 1);
  return workspace.ParallelFor(shape.positions(), grain, [&](int64_t begin, int64_t end) {
    Scratch scratch(workspace);
    HWY_DYNAMIC_DISPATCH(RunWideRows)(shape, weights, operands, scratch, begin, end);
    return absl::OkStatus();
  });
}

}  // namespace octavo::product
#endif
