#include "kernels/low_bit/product.h"

#include <algorithm>

#include "kernels/cpu/float_tile.h"
#include "kernels/low_bit/panels.h"
#include "kernels/parallel.h"
#include "kernels/stop_pacer.h"

namespace octavo::low_bit {
namespace {

// A band of rows stays in the caches while the panels pass it. Fewer rows than the least would not
// pay for decoding the weights again.
constexpr int64_t kBandInputs = 1 << 19;
constexpr int64_t kLeastBandRows = 128;
// Multiply-adds that are worth waking another thread for.
constexpr double kTermsPerThread = 1 << 17;

bool IsDirect(const Product& product) { return product.rows <= kMaxDirectRows; }

int64_t PaddedBlock(const Format& format) { return format.block_words() * format.word_codes(); }

// A task is one band of the rows times one panel.
class PanelTasks {
 public:
  PanelTasks(const Product& product, const ProductOperands& operands)
      : product_(product),
        format_(product.format),
        operands_(operands),
        band_rows_(RoundUp(std::max(kBandInputs / format_.depth, kLeastBandRows), kInt8Rows)),
        count_(CeilDiv(product.rows, band_rows_) * format_.panels()) {
    const double terms =
        static_cast<double>(product.rows * format_.columns) * static_cast<double>(format_.depth);
    slices_ = static_cast<int64_t>(
        std::clamp(terms / kTermsPerThread, 1.0, static_cast<double>(product.threads)));
  }

  void RunInt8() const {
    auto* chunks = static_cast<Int8Chunk*>(operands_.scratch);
    const auto chunks_of = [&, step = ChunksOfRow(format_)](int64_t row) {
      return chunks + (row - row % kInt8Rows) * step + row % kInt8Rows;
    };
    const int64_t grain = std::max(CeilDiv(product_.rows, slices_), 4 * kInt8Rows);
    ParallelFor(product_.rows, grain, [&](int64_t row, int64_t end) {
      for (; row < end; ++row) QuantizeRow(format_, Input(row), chunks_of(row));
    });
    ForEachTask([&](int64_t panel, int64_t row, int64_t end, int64_t, StopPacer& pacer) {
      for (; row < end && pacer.Allows(format_.depth * 8); row += kInt8Rows) {
        MultiplyInt8(Tile(panel, row, std::min(kInt8Rows, end - row)), chunks_of(row));
      }
    });
  }

  void RunDirect() const {
    auto* const padded = static_cast<float*>(operands_.scratch);
    for (int64_t row = 0, to = 0; row < product_.rows; ++row) {
      for (int64_t k = 0; k < format_.depth; k += format_.block, to += PaddedBlock(format_)) {
        const int64_t size = std::min(format_.block, format_.depth - k);
        std::fill_n(std::copy_n(Input(row) + k, size, padded + to), PaddedBlock(format_) - size, 0);
      }
    }
    ForEachTask([&](int64_t panel, int64_t, int64_t rows, int64_t, StopPacer&) {
      MultiplyFloats(Tile(panel, 0, rows), padded);
    });
  }

  void RunExpanded() const {
    const int64_t depth = ExpandedDepth(format_);
    ForEachTask([&](int64_t panel, int64_t row, int64_t end, int64_t slice, StopPacer& pacer) {
      float* weights = static_cast<float*>(operands_.scratch) + slice * depth * kPanelWidth;
      const PanelTile whole = Tile(panel, 0, 0);
      ExpandPanel(format_, whole.panel, weights);
      cpu::FloatTile tile{.columns = whole.columns,
                          .weights = weights,
                          .panel_step = depth * cpu::kPanelColumns,
                          .output = whole.output,
                          .bias = whole.bias,
                          .residual = whole.residual,
                          .epilogue = whole.epilogue};
      tile.terms.back() = {format_.depth, 1, cpu::kPanelColumns};
      // The next panel's codes arrive from memory evenly while this one is multiplied.
      int64_t tiles = CeilDiv(end - row, cpu::kTileRows);
      tile.prefetch = reinterpret_cast<uintptr_t>(whole.panel + format_.panel_size());
      tile.prefetch_step = CeilDiv(2 * format_.panel_size(), tiles * format_.depth);
      for (; tiles > 0 && !pacer.stopped(); --tiles) {
        tile.rows = CeilDiv(end - row, tiles);
        for (int64_t i = 0; i < tile.rows; ++i, ++row) {
          tile.inputs[i] = Input(row);
          tile.offsets[i] = row * format_.columns;
        }
        cpu::MultiplyTile(tile, pacer);
      }
    });
  }

 private:
  const float* Input(int64_t row) const { return operands_.input + row * format_.depth; }

  PanelTile Tile(int64_t panel, int64_t row, int64_t rows) const {
    const int64_t column = panel * kPanelWidth;
    const int64_t first = row * format_.columns + column;
    return {.format = &format_,
            .panel = operands_.weights + panel * format_.panel_size(),
            .rows = rows,
            .columns = std::min(kPanelWidth, format_.columns - column),
            .bias = operands_.bias != nullptr ? operands_.bias + column : nullptr,
            .residual = operands_.residual != nullptr ? operands_.residual + first : nullptr,
            .output = operands_.output + first,
            .epilogue = product_.epilogue};
  }

  // Calls run(panel, first row, end row, slice, pacer). No two threads have the same slice.
  template <typename Run>
  void ForEachTask(const Run& run) const {
    ParallelFor(slices_, 1, [&](int64_t slice, int64_t end_slice) {
      StopPacer pacer(operands_.stop);
      const int64_t end = count_ * end_slice / slices_;
      for (int64_t i = count_ * slice / slices_; i < end && pacer.Allows(format_.depth * 8); ++i) {
        const int64_t row = i / format_.panels() * band_rows_;
        run(i % format_.panels(), row, std::min(row + band_rows_, product_.rows), slice, pacer);
      }
    });
  }

  const Product& product_;
  const Format& format_;
  const ProductOperands& operands_;
  int64_t band_rows_;
  int64_t count_;
  int64_t slices_ = 1;
};

}  // namespace

size_t ScratchBytes(const Product& product) {
  const Format& format = product.format;
  if (product.arithmetic == Arithmetic::kInt8) {
    return RoundUp(product.rows, kInt8Rows) * ChunksOfRow(format) * sizeof(Int8Chunk);
  }
  if (IsDirect(product))
    return product.rows * format.blocks() * PaddedBlock(format) * sizeof(float);
  return product.threads * ExpandedDepth(format) * kPanelWidth * sizeof(float);
}

void Multiply(const Product& product, const ProductOperands& operands) {
  const PanelTasks tasks(product, operands);
  if (product.arithmetic == Arithmetic::kInt8) return tasks.RunInt8();
  IsDirect(product) ? tasks.RunDirect() : tasks.RunExpanded();
}

}  // namespace octavo::low_bit
