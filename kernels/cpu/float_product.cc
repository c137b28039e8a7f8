#include "kernels/cpu/float_product.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "kernels/cpu/float_tile.h"
#include "kernels/parallel.h"
#include "kernels/window_runs.h"

namespace octavo::cpu {
namespace {

// A block of weights stays in the second-level cache while the rows pass it.
constexpr int64_t kWeightBlockFloats = 16 << 10;
// A band of rows stays in the last-level cache while the blocks pass it. Groups share cache lines,
// so their band stays in the second level.
constexpr int64_t kBandFloats = 1 << 20;
constexpr int64_t kGroupedBandFloats = 64 << 10;
// Fewer rows would not pay for reading the weights again.
constexpr int64_t kLeastBandRows = 96;
// Multiply-adds that are worth waking another thread for.
constexpr double kTermsPerThread = 1 << 17;

// Near the ends of a line, each output of a padded convolution has taps of its own. With a wide
// kernel and too few lines to fill a tile, it pays to copy each line between so many zeros.
int64_t LineMargin(const FloatProductShape& shape) {
  const auto& [depth, height, width] = shape.window.axes;
  const bool pays = !shape.transposed && width.kernel > 2 * kTileRows && width.dilation == 1 &&
                    width.stride <= 4 && width.pad_before + width.pad_after > 2 * kTileRows &&
                    shape.batch * depth.input * height.input < kTileRows;
  return pays ? (kTileRows - 1) * width.stride : 0;
}

int64_t InputLines(const FloatProductShape& shape) {
  return shape.batch * shape.window.axes[0].input * shape.window.axes[1].input;
}

// Returns where the first line starts.
const float* AddMargins(const FloatProductShape& shape, const float* input, float* padded) {
  const int64_t margin = LineMargin(shape) * shape.input_channels();
  const int64_t line = shape.window.axes[2].input * shape.input_channels();
  float* next = padded;
  for (int64_t i = 0; i < InputLines(shape); ++i) {
    next = std::fill_n(std::copy_n(input + i * line, line, std::fill_n(next, margin, 0.0F)), margin,
                       0.0F);
  }
  return padded + margin;
}

// The same terms in the same order, with the innermost loop as long as it can be.
TermLoops JoinedLoops(const TermLoops& loops) {
  TermLoops joined;
  TermLoop* last = &joined.back();
  for (const TermLoop& loop : loops | std::views::reverse) {
    if (loop.count == 0) return {TermLoop{.count = 0}};
    if (loop.count == 1) continue;
    if (last->count == 1) {
      *last = loop;
    } else if (loop.input_step == last->count * last->input_step &&
               loop.weight_step == last->count * last->weight_step) {
      last->count *= loop.count;
    } else {
      *--last = loop;
    }
  }
  return joined;
}

// A box of outputs that use the same taps: batch, depth, height and width.
struct OutputBox {
  struct Axis {
    int64_t count = 1;
    int64_t input_step = 0;
    int64_t output_step = 0;
  };
  std::array<Axis, 4> axes;
  int64_t input = 0;
  int64_t output = 0;

  int64_t rows() const { return axes[0].count * axes[1].count * axes[2].count * axes[3].count; }
};

// Walks a region's rows.
class RowCursor {
 public:
  RowCursor(const OutputBox& region, int64_t row) : region_(region) {
    for (size_t i = region_.axes.size(); row > 0 && i-- > 0; row /= region_.axes[i].count) {
      Move(i, row % region_.axes[i].count);
    }
  }

  int64_t input() const { return region_.input; }
  int64_t output() const { return region_.output; }

  void Advance() {
    size_t i = region_.axes.size() - 1;
    for (; i > 0 && indices_[i] + 1 == region_.axes[i].count; --i) Move(i, -indices_[i]);
    Move(i, 1);
  }

 private:
  void Move(size_t axis, int64_t steps) {
    indices_[axis] += steps;
    region_.input += steps * region_.axes[axis].input_step;
    region_.output += steps * region_.axes[axis].output_step;
  }

  OutputBox region_;
  std::array<int64_t, 4> indices_{};
};

// Cuts a product into tasks: one band of the rows times one block of a group's columns.
class ProductTasks {
 public:
  ProductTasks(const FloatProductShape& shape, const FloatEpilogue& epilogue,
               const FloatProductOperands& operands)
      : shape_(shape),
        epilogue_(epilogue),
        operands_(operands),
        margin_(LineMargin(shape)),
        groups_(shape.IsDepthwise() ? 1 : shape.groups),
        columns_(shape.channels() / groups_),
        rows_(shape.batch * shape.window.output_positions()),
        terms_(shape.group_inputs > 0 ? shape.window.taps() * shape.group_inputs : 0) {
    int64_t input_step = shape.input_channels();
    int64_t output_step = shape.channels();
    int64_t tap_step = shape.group_inputs * operands.weights.row_step;
    for (size_t i = steps_.size(); i-- > 0;) {
      steps_[i] = {input_step, output_step, tap_step};
      if (i == 0) break;
      const WindowAxis& axis = shape.window.axes[i - 1];
      input_step *= axis.input + (i == 3 ? 2 * margin_ : 0);
      output_step *= axis.output;
      tap_step *= axis.kernel;
    }

    const double work = static_cast<double>(rows_ * shape.channels()) * static_cast<double>(terms_);
    threads_ = static_cast<int64_t>(std::clamp<double>(work / kTermsPerThread, 1, KernelThreads()));
    const int64_t unit = TileColumns(rows_);
    const int64_t fitting = kWeightBlockFloats / std::max<int64_t>(terms_, 1) / unit * unit;
    block_columns_ = shape.IsDepthwise() ? columns_ : std::min(std::max(fitting, unit), columns_);
    blocks_ = CeilDiv(columns_, block_columns_);

    const int64_t band_floats = groups_ > 1 ? kGroupedBandFloats : kBandFloats;
    const int64_t floats = shape.batch * std::max(steps_[0].input, steps_[0].output);
    bands_ = groups_ * blocks_ == 1 ? 1 : std::min(floats / band_floats, rows_ / kLeastBandRows);
    bands_ = std::max<int64_t>(bands_, 1);
    if (count() % threads_ != 0 && count() < 8 * threads_) bands_ = RoundUp(bands_, threads_);
  }

  void Run() const {
    ParallelFor(count(), count() / threads_, [&](int64_t task, int64_t end) {
      StopPacer pacer(operands_.stop);
      for (; task < end && !pacer.stopped(); ++task) RunTask(task, task + 1 < end, pacer);
    });
  }

 private:
  // Elements between neighbours along the batch or a spatial axis.
  struct Steps {
    int64_t input;
    int64_t output;
    int64_t tap;
  };

  struct Task {
    int64_t band;
    const float* input;
    const float* weights;
    FloatTile tile;
  };

  int64_t count() const { return bands_ * groups_ * blocks_; }

  const float* WeightsOf(int64_t index) const {
    const FloatPanels& panels = operands_.weights;
    return panels.values + index / blocks_ % groups_ * panels.group_step +
           index % blocks_ * block_columns_ / kPanelColumns * panels.panel_step;
  }

  void RunTask(int64_t index, bool has_next, StopPacer& pacer) const {
    const int64_t group = index / blocks_ % groups_;
    const int64_t column = index % blocks_ * block_columns_;
    const int64_t channel = group * columns_ + column;
    const auto from_channel = [&](const float* data) { return data ? data + channel : nullptr; };
    // The next block's weights arrive from memory evenly while this one is multiplied.
    const bool prefetches = has_next && operands_.weights.row_step == kPanelColumns;
    const int64_t tiles = CeilDiv(rows_, kTileRows * bands_);
    Task task{
        .band = index / blocks_ / groups_,
        .input = operands_.input + group * shape_.group_inputs,
        .weights = WeightsOf(index),
        .tile = {.columns = std::min(block_columns_, columns_ - column),
                 .depthwise = shape_.IsDepthwise(),
                 .panel_step = operands_.weights.panel_step,
                 .output = operands_.output + channel,
                 .bias = from_channel(operands_.bias),
                 .residual = from_channel(operands_.residual),
                 .epilogue = epilogue_,
                 .prefetch = reinterpret_cast<uintptr_t>(WeightsOf(index + prefetches)),
                 .prefetch_step =
                     prefetches && rows_ > 2 ? kPanelColumns * int64_t{sizeof(float)} / tiles : 0}};
    ForEachRunOf(0, [&](const WindowRun& z) {
      return ForEachRunOf(1, [&](const WindowRun& y) {
        return ForEachRunOf(2, [&](const WindowRun& x) {
          RunRegion({&z, &y, &x}, task, pacer);
          return pacer.Allows(0);
        });
      });
    });
  }

  bool ForEachRunOf(size_t index, RunVisitor visit) const {
    const WindowAxis& axis = shape_.window.axes[index];
    if (axis == WindowAxis()) return visit({.outputs = 1, .taps = 1});
    if (shape_.transposed) return ForEachTransposedRun(axis, visit);
    return ForEachRun(axis, index == 2 && margin_ > 0 ? kTileRows : 1, visit);
  }

  void RunRegion(const std::array<const WindowRun*, 3>& runs, Task& task, StopPacer& pacer) const {
    FloatTile& tile = task.tile;
    OutputBox region{.axes = {OutputBox::Axis{shape_.batch, steps_[0].input, steps_[0].output}}};
    TermLoops terms;
    terms.back() = {shape_.group_inputs, 1, operands_.weights.row_step};
    tile.weights = task.weights;
    for (size_t i = 0; i < runs.size(); ++i) {
      const WindowRun& run = *runs[i];
      const Steps& steps = steps_[i + 1];
      region.axes[i + 1] = {run.outputs, run.input_per_output * steps.input,
                            run.output_step * steps.output};
      region.input += run.input * steps.input;
      region.output += run.output * steps.output;
      terms[i] = {run.taps, run.input_per_tap * steps.input, run.tap_step * steps.tap};
      tile.weights += run.tap * steps.tap;
    }
    tile.terms = JoinedLoops(terms);

    // The first `taller` tiles have one row more than the others, so that none is very short.
    const int64_t tiles = CeilDiv(region.rows(), kTileRows);
    const int64_t rows = region.rows() / tiles;
    const int64_t taller = region.rows() % tiles;
    const auto first_tile = [&](int64_t band) {
      return tiles / bands_ * band + std::min(band, tiles % bands_);
    };
    const int64_t first = first_tile(task.band);
    const int64_t end = first_tile(task.band + 1);
    RowCursor cursor(region, first * rows + std::min(first, taller));
    for (int64_t i = first; i < end && !pacer.stopped(); ++i) {
      tile.rows = i < taller ? rows + 1 : rows;
      for (int64_t row = 0; row < tile.rows; ++row, cursor.Advance()) {
        tile.inputs[row] = task.input + cursor.input();
        tile.offsets[row] = cursor.output();
      }
      MultiplyTile(tile, pacer);
    }
  }

  const FloatProductShape& shape_;
  const FloatEpilogue& epilogue_;
  const FloatProductOperands& operands_;
  int64_t margin_;
  // A depthwise convolution counts as one group.
  int64_t groups_;
  int64_t columns_;
  int64_t rows_;
  int64_t terms_;
  std::array<Steps, 4> steps_{};
  int64_t threads_ = 1;
  int64_t block_columns_ = 0;
  int64_t blocks_ = 0;
  int64_t bands_ = 0;
};

}  // namespace

FloatWeightLayout ConvWeightLayout(const FloatProductShape& shape) {
  const int64_t taps = shape.window.taps();
  if (shape.IsDepthwise()) return {.taps = taps, .outputs = shape.groups, .output_step = taps};
  return {.groups = shape.groups,
          .taps = taps,
          .inputs = shape.group_inputs,
          .outputs = shape.group_outputs,
          .group_step = shape.group_inputs * shape.group_outputs * taps,
          .input_step = shape.transposed ? shape.group_outputs * taps : taps,
          .output_step = shape.transposed ? taps : shape.group_inputs * taps};
}

size_t FloatProductScratchBytes(const FloatProductShape& shape) {
  const int64_t margin = LineMargin(shape);
  if (margin == 0) return 0;
  return InputLines(shape) * (shape.window.axes[2].input + 2 * margin) * shape.input_channels() *
         sizeof(float);
}

void FloatProduct(const FloatProductShape& shape, const FloatEpilogue& epilogue,
                  const FloatProductOperands& operands) {
  FloatProductOperands ready = operands;
  if (LineMargin(shape) > 0) {
    ready.input = AddMargins(shape, operands.input, static_cast<float*>(operands.scratch));
  }
  ProductTasks(shape, epilogue, ready).Run();
}

}  // namespace octavo::cpu
