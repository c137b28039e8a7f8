#include "kernels/cpu/float_tile.h"

#include <algorithm>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/float_tile.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/float_epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::CappedTag<float, kPanelColumns>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// So few rows need more columns to hide the latency of a multiply-add.
constexpr int64_t WidestVectors(int64_t rows) { return rows <= 2 ? 8 / rows : 2; }

HWY_INLINE int64_t WeightOffset(uint64_t column, int64_t panel_step) {
  return static_cast<int64_t>(column / kPanelColumns * panel_step + column % kPanelColumns);
}

// Calls run(input offset, weight offset) for each pass of the innermost loop.
template <typename Run>
HWY_INLINE void ForEachRun(const TermLoops& loops, const Run& run) {
  for (int64_t z = 0; z < loops[0].count; ++z) {
    for (int64_t y = 0; y < loops[1].count; ++y) {
      int64_t input = z * loops[0].input_step + y * loops[1].input_step;
      int64_t weight = z * loops[0].weight_step + y * loops[1].weight_step;
      for (int64_t x = loops[2].count; x > 0; --x) {
        run(input, weight);
        input += loops[2].input_step;
        weight += loops[2].weight_step;
      }
    }
  }
}

// Calls body(sum, row, column). The compiler unrolls a loop too late to give each sum a register.
template <int kVectors, typename Body, int... kIndex>
HWY_INLINE void ForEachSum(Vector* sums, const Body& body,
                           std::integer_sequence<int, kIndex...> /*indices*/) {
  (body(sums[kIndex], kIndex / kVectors, kIndex % kVectors * kLanes), ...);
}

// The whole epilogue, for `columns` sums of each row, which are `vectors` vectors apart.
HWY_NOINLINE void Finish(const FloatTile& tile, int64_t column, int64_t columns, const float* sums,
                         int64_t vectors) {
  for (int64_t row = 0; row < tile.rows; ++row, sums += vectors * kLanes) {
    FinishRow(Floats(), tile, sums, columns, column, tile.offsets[row] + column);
  }
}

// The reverse, without an epilogue.
HWY_NOINLINE void Resume(const FloatTile& tile, int64_t column, int64_t columns, float* sums,
                         int64_t vectors) {
  std::fill_n(sums, tile.rows * vectors * kLanes, 0);
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::copy_n(tile.output + tile.offsets[row] + column, columns, sums + row * vectors * kLanes);
  }
}

// Up to kVectors vectors of columns, from `column` on, with the sums in registers.
template <int kRows, int kVectors, bool kDepthwise>
HWY_NOINLINE HWY_FLATTEN void MultiplyBlock(FloatTile& tile, int64_t column) {
  const Floats d;
  const int64_t columns = std::min(kVectors * kLanes, tile.columns - column);
  HWY_ALIGN float stored[kRows * kVectors * kLanes];
  Vector sums[kRows * kVectors];
  const auto for_each_sum = [&](auto body) HWY_ATTR {
    ForEachSum<kVectors>(sums, body, std::make_integer_sequence<int, kRows * kVectors>());
  };
  const auto slot = [&](int row, int64_t i) { return stored + row * kVectors * kLanes + i; };

  if (HWY_UNLIKELY(tile.accumulates)) {
    Resume(tile, column, columns, stored, kVectors);
    for_each_sum([&](Vector& sum, int row, int64_t i)
                     HWY_ATTR { sum = hn::Load(d, slot(row, i)); });
  } else {
    for_each_sum([&](Vector& sum, int, int64_t) HWY_ATTR { sum = hn::Zero(d); });
  }

  const float* panel = tile.weights + WeightOffset(column, tile.panel_step);
  const TermLoop inner = tile.terms.back();
  uintptr_t prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  ForEachRun(tile.terms, [&](int64_t input, int64_t weight) HWY_ATTR {
    const float* weights = panel + weight;
    const auto fetch = [&](int64_t terms) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a hint, which may lie past the weights.
      if constexpr (!kDepthwise) __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      prefetch += terms * prefetch_step;
    };
    const auto add_term = [&](int64_t at, const float* row_of_weights) HWY_ATTR {
      for_each_sum([&](Vector& sum, int row, int64_t i) HWY_ATTR {
        const float* from = tile.inputs[row] + at;
        const Vector x = kDepthwise ? hn::LoadU(d, from + column + i) : hn::Set(d, *from);
        sum = hn::MulAdd(x, hn::LoadU(d, row_of_weights + WeightOffset(i, tile.panel_step)), sum);
      });
    };
    int64_t remaining = inner.count;
    if (kRows > 2 && !kDepthwise && inner.input_step == 1 && inner.weight_step == kPanelColumns) {
      // With known steps, four terms share the loop's own instructions.
      for (; remaining >= 4; remaining -= 4, input += 4, weights += 4 * kPanelColumns) {
        fetch(2);
        add_term(input, weights);
        add_term(input + 1, weights + kPanelColumns);
        fetch(2);
        add_term(input + 2, weights + 2 * kPanelColumns);
        add_term(input + 3, weights + 3 * kPanelColumns);
      }
    }
    for (; remaining > 0; --remaining, input += inner.input_step, weights += inner.weight_step) {
      fetch(1);
      add_term(input, weights);
    }
  });
  tile.prefetch = prefetch;

  if (tile.epilogue.gelu || columns < kVectors * kLanes) {
    for_each_sum([&](Vector& sum, int row, int64_t i)
                     HWY_ATTR { hn::Store(sum, d, slot(row, i)); });
    Finish(tile, column, columns, stored, kVectors);
    return;
  }
  if (const float* bias = tile.bias) {
    for_each_sum([&](Vector& sum, int, int64_t i)
                     HWY_ATTR { sum = hn::Add(sum, hn::LoadU(d, bias + column + i)); });
  }
  if (const float* residual = tile.residual) {
    for_each_sum([&](Vector& sum, int row, int64_t i) HWY_ATTR {
      sum = hn::Add(sum, hn::LoadU(d, residual + tile.offsets[row] + column + i));
    });
  }
  if (const Clamp clamp = tile.epilogue.clamp; clamp != Clamp()) {
    for_each_sum([&](Vector& sum, int, int64_t) HWY_ATTR { sum = Clamped(d, sum, clamp); });
  }
  float* output = tile.output + column;
  for_each_sum([&](Vector& sum, int row, int64_t i)
                   HWY_ATTR { hn::StoreU(sum, d, output + tile.offsets[row] + i); });
}

// One dense run of terms and no epilogue, as in attention.
bool IsBare(const FloatTile& tile) {
  const auto& [z, y, x, inner] = tile.terms;
  return z.count == 1 && y.count == 1 && x.count == 1 && inner.count % 4 == 0 &&
         inner.input_step == 1 && inner.weight_step == kPanelColumns && !tile.accumulates &&
         tile.bias == nullptr && tile.residual == nullptr && !tile.epilogue.gelu &&
         tile.epilogue.clamp == Clamp() && tile.prefetch_step == 0;
}

// Takes a bare tile's whole blocks, whose few terms would not repay MultiplyBlock's generality.
// Returns the first column that is left.
template <int kRows>
HWY_NOINLINE HWY_FLATTEN int64_t MultiplyBareBlocks(const FloatTile& tile) {
  const Floats d;
  const std::array inputs = tile.inputs;
  const int64_t terms = tile.terms.back().count;
  int64_t column = 0;
  for (; column + 2 * kLanes <= tile.columns; column += 2 * kLanes) {
    Vector sums[kRows * 2];
    const auto for_each_sum = [&](auto body) HWY_ATTR {
      ForEachSum<2>(sums, body, std::make_integer_sequence<int, kRows * 2>());
    };
    for_each_sum([&](Vector& sum, int, int64_t) HWY_ATTR { sum = hn::Zero(d); });
    const float* weights = tile.weights + WeightOffset(column, tile.panel_step);
    for (int64_t first = 0; first < terms; first += 4, weights += 4 * kPanelColumns) {
      HWY_UNROLL(4)
      for (int64_t term = 0; term < 4; ++term) {
        for_each_sum([&](Vector& sum, int row, int64_t i) HWY_ATTR {
          const float* from = weights + term * kPanelColumns + WeightOffset(i, tile.panel_step);
          sum = hn::MulAdd(hn::Set(d, inputs[row][first + term]), hn::LoadU(d, from), sum);
        });
      }
    }
    float* const output = tile.output + column;
    for_each_sum([&](Vector& sum, int row, int64_t i)
                     HWY_ATTR { hn::StoreU(sum, d, output + tile.offsets[row] + i); });
  }
  return column;
}

template <int kRows>
void MultiplyRows(FloatTile& tile) {
  constexpr int kWidest = WidestVectors(kRows);
  int64_t column = 0;
  if constexpr (kRows > 2) column = IsBare(tile) ? MultiplyBareBlocks<kRows>(tile) : 0;
  for (; column + kWidest * kLanes <= tile.columns; column += kWidest * kLanes) {
    MultiplyBlock<kRows, kWidest, false>(tile, column);
  }
  for (; column + kLanes < tile.columns; column += 2 * kLanes) {
    MultiplyBlock<kRows, 2, false>(tile, column);
  }
  if (column < tile.columns) MultiplyBlock<kRows, 1, false>(tile, column);
}

// Fewer columns than a vector, whose inputs must not be read past their end.
HWY_NOINLINE void MultiplyLastChannels(const FloatTile& tile, int64_t column) {
  const Floats d;
  const int64_t columns = tile.columns - column;
  HWY_ALIGN float stored[kTileRows * kLanes] = {};
  if (tile.accumulates) Resume(tile, column, columns, stored, 1);
  const float* panel = tile.weights + WeightOffset(column, tile.panel_step);
  const TermLoop inner = tile.terms.back();
  for (int64_t row = 0; row < tile.rows; ++row) {
    Vector sum = hn::Load(d, stored + row * kLanes);
    ForEachRun(tile.terms, [&](int64_t input, int64_t weight) HWY_ATTR {
      for (int64_t i = 0; i < inner.count; ++i) {
        const float* from = tile.inputs[row] + input + i * inner.input_step + column;
        sum = hn::MulAdd(hn::LoadN(d, from, columns),
                         hn::LoadU(d, panel + weight + i * inner.weight_step), sum);
      }
    });
    hn::Store(sum, d, stored + row * kLanes);
  }
  Finish(tile, column, columns, stored, 1);
}

template <int kRows>
void MultiplyChannels(FloatTile& tile) {
  int64_t column = 0;
  for (; column + 2 * kLanes <= tile.columns; column += 2 * kLanes) {
    MultiplyBlock<kRows, 2, true>(tile, column);
  }
  if (column + kLanes <= tile.columns) {
    MultiplyBlock<kRows, 1, true>(tile, column);
    column += kLanes;
  }
  if (column < tile.columns) MultiplyLastChannels(tile, column);
}

void MultiplyShortTile(FloatTile& tile) {
  using Function = void (*)(FloatTile&);
  static constexpr Function kFunctions[2][kTileRows] = {
      {MultiplyRows<1>, MultiplyRows<2>, MultiplyRows<3>, MultiplyRows<4>, MultiplyRows<5>,
       MultiplyRows<6>},
      {MultiplyChannels<1>, MultiplyChannels<2>, MultiplyChannels<3>, MultiplyChannels<4>,
       MultiplyChannels<5>, MultiplyChannels<6>}};
  kFunctions[tile.depthwise ? 1 : 0][tile.rows - 1](tile);
}

int64_t WidestColumns(int64_t rows) {
  return std::max(WidestVectors(rows) * kLanes, kPanelColumns);
}

// Packs the first rows of four columns that each lie in one piece, and returns how many.
HWY_INLINE int64_t TransposeFourColumns(const float* from, int64_t rows, int64_t column_step,
                                        int64_t width, float* to) {
  const hn::Full128<float> d;
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4, from += 4, to += 4 * width) {
    const auto a = hn::LoadU(d, from);
    const auto b = hn::LoadU(d, from + column_step);
    const auto c = hn::LoadU(d, from + 2 * column_step);
    const auto e = hn::LoadU(d, from + 3 * column_step);
    const auto low_ac = hn::InterleaveLower(d, a, c);
    const auto low_be = hn::InterleaveLower(d, b, e);
    const auto high_ac = hn::InterleaveUpper(d, a, c);
    const auto high_be = hn::InterleaveUpper(d, b, e);
    hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, to);
    hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, to + width);
    hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, to + 2 * width);
    hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, to + 3 * width);
  }
  return row;
}

void PackPanel(const float* values, int64_t rows, int64_t columns, int64_t row_step,
               int64_t column_step, int64_t width, float* panel) {
  const Floats d;
  if (column_step == 1 && columns == kPanelColumns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < kPanelColumns; i += kLanes) {
        hn::StoreU(hn::LoadU(d, values + row * row_step + i), d, panel + row * width + i);
      }
    }
    return;
  }
  if (columns < width) std::memset(panel, 0, rows * width * sizeof(float));
  const auto copy = [&](int64_t first_row, int64_t first_column, int64_t end_column) {
    for (int64_t row = first_row; row < rows; ++row) {
      for (int64_t i = first_column; i < end_column; ++i) {
        panel[row * width + i] = values[row * row_step + i * column_step];
      }
    }
  };
  int64_t column = 0;
  for (; row_step == 1 && column + 4 <= columns; column += 4) {
    copy(TransposeFourColumns(values + column * column_step, rows, column_step, width,
                              panel + column),
         column, column + 4);
  }
  if (column < columns) copy(0, column, columns);
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(MultiplyShortTile);
HWY_EXPORT(WidestColumns);
HWY_EXPORT(PackPanel);

// No block of columns is wider.
constexpr int64_t kMaxBlockColumns = 128;

// Makes `front` the first half of the columns, and `back` the rest.
void SplitColumns(FloatTile& front, FloatTile& back) {
  front.columns = (back.columns / kMaxBlockColumns + 1) / 2 * kMaxBlockColumns;
  back.columns -= front.columns;
  back.weights += front.columns / kPanelColumns * back.panel_step;
  back.output += front.columns;
  if (back.bias != nullptr) back.bias += front.columns;
  if (back.residual != nullptr) back.residual += front.columns;
  for (int64_t row = 0; back.depthwise && row < back.rows; ++row) back.inputs[row] += front.columns;
}

// The same for the terms, which keep their order.
void SplitTerms(FloatTile& front, FloatTile& back) {
  size_t level = 0;
  while (back.terms[level].count == 1) ++level;
  TermLoop& loop = back.terms[level];
  const int64_t half = loop.count / 2;
  front.terms[level].count = half;
  front.bias = front.residual = nullptr;
  front.epilogue = {};
  loop.count -= half;
  back.accumulates = true;
  back.weights += half * loop.weight_step;
  for (int64_t row = 0; row < back.rows; ++row) back.inputs[row] += half * loop.input_step;
}

}  // namespace

void MultiplyTile(FloatTile& tile, StopPacer& pacer) {
  int64_t terms = 1;
  for (const TermLoop& loop : tile.terms) terms *= loop.count;
  const int64_t work = (terms + 8) * std::max(tile.columns, kPanelColumns);
  if (work <= StopPacer::kWorkPerPoll) {
    if (pacer.Allows(work)) HWY_DYNAMIC_DISPATCH(MultiplyShortTile)(tile);
  } else if (!pacer.stopped()) {
    FloatTile front = tile;
    FloatTile back = tile;
    (tile.columns > kMaxBlockColumns ? SplitColumns : SplitTerms)(front, back);
    MultiplyTile(front, pacer);
    back.prefetch = front.prefetch;
    MultiplyTile(back, pacer);
    tile.prefetch = back.prefetch;
  }
}

int64_t TileColumns(int64_t rows) { return HWY_DYNAMIC_DISPATCH(WidestColumns)(rows); }

void PackPanels(const FloatMatrix& matrix, int64_t width, int64_t panel_step, float* panels,
                StopPacer& pacer) {
  // Few enough rows that the rest of their cache lines and pages are still at hand for the next
  // panel.
  constexpr int64_t kBandRows = 256;
  for (int64_t row = 0; row < matrix.rows; row += kBandRows) {
    const int64_t rows = std::min(kBandRows, matrix.rows - row);
    for (int64_t column = 0; column < matrix.columns; column += kPanelColumns) {
      if (!pacer.Allows(rows * width)) return;
      HWY_DYNAMIC_DISPATCH(PackPanel)(
          matrix.values + row * matrix.row_step + column * matrix.column_step, rows,
          std::min(kPanelColumns, matrix.columns - column), matrix.row_step, matrix.column_step,
          width, panels + column / kPanelColumns * panel_step + row * width);
    }
  }
}

}  // namespace octavo::cpu
#endif
