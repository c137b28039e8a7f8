// The inner loop of every float product: a few rows, read where they lie, times panels of weights.
//
// Each sum is one chain of fused multiply-adds in the order of its terms. So its bytes depend
// neither on the vector width nor on how a product is cut into tiles. Only SSE2, which has no fused
// multiply-add, rounds differently.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/float_epilogue.h"
#include "kernels/stop_pacer.h"

namespace octavo::cpu {

inline constexpr int64_t kTileRows = 6;
// Weights are read in panels of this many columns, whole, even where a tile has fewer.
inline constexpr int64_t kPanelColumns = 16;

// One of the nested loops over a sum's terms. Steps are in elements.
struct TermLoop {
  int64_t count = 1;
  int64_t input_step = 0;
  int64_t weight_step = 0;
};

// Outermost first. Only the outermost may have a count of 0.
using TermLoops = std::array<TermLoop, 4>;

struct FloatTile {
  int64_t rows = 0;
  int64_t columns = 0;
  // Each row's first term.
  std::array<const float*, kTileRows> inputs{};
  // Where each row starts in `output` and `residual`.
  std::array<int64_t, kTileRows> offsets{};
  TermLoops terms;
  // Each column has inputs of its own, next to those of the column before.
  bool depthwise = false;

  // The first term's weight for column c is at c / kPanelColumns * panel_step + c % kPanelColumns.
  const float* weights = nullptr;
  int64_t panel_step = 0;

  float* output = nullptr;
  // The sums go on from what `output` holds.
  bool accumulates = false;
  const float* bias = nullptr;
  const float* residual = nullptr;
  FloatEpilogue epilogue;

  // An address to bring into the cache, which moves on by `prefetch_step` bytes with each term.
  uintptr_t prefetch = 0;
  int64_t prefetch_step = 0;
};

// Does nothing once `pacer` has stopped. Changes only tile.prefetch.
void MultiplyTile(FloatTile& tile, StopPacer& pacer);

// The width at which MultiplyTile is fastest: a multiple of kPanelColumns.
int64_t TileColumns(int64_t rows);

// Elements of a matrix, however it is stored.
struct FloatMatrix {
  const float* values = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

// Copies `matrix` into panels, `panel_step` apart, whose rows are `width` apart and end in zeros.
// `width` is kPanelColumns, or that of a matrix which is narrower.
void PackPanels(const FloatMatrix& matrix, int64_t width, int64_t panel_step, float* panels,
                StopPacer& pacer);

}  // namespace octavo::cpu
