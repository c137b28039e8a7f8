// The vector loops behind product.h. Each works on one panel of a packed matrix.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/float_epilogue.h"
#include "kernels/low_bit/matrix.h"

namespace octavo::low_bit {

// A few rows times one panel. The pointers are at its first row and column.
struct PanelTile {
  const Format* format = nullptr;
  const uint32_t* panel = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;
  float* output = nullptr;
  FloatEpilogue epilogue;
};

// Rows that ExpandPanel writes: the last block is whole, and so is its last word.
inline int64_t ExpandedDepth(const Format& format) { return format.blocks() * format.block + 8; }

// Writes the weights as the two panels of cpu::FloatTile that they make, of ExpandedDepth rows.
void ExpandPanel(const Format& format, const uint32_t* panel, float* weights);

// With so few rows, the weights are used as they are decoded.
inline constexpr int64_t kMaxDirectRows = 2;

// Each row of `inputs` has its blocks padded with zeros to whole words.
void MultiplyFloats(const PanelTile& tile, const float* inputs);

// Up to 32 inputs of one block, as value = scale * integer.
struct Int8Chunk {
  static constexpr int64_t kSize = 32;

  std::array<int8_t, kSize> integers;
  float scale;
  float integer_sum;
};

// The chunks of so many rows are interleaved.
inline constexpr int64_t kInt8Rows = 4;

inline int64_t ChunksOfRow(const Format& format) {
  return format.blocks() * CeilDiv(format.block, Int8Chunk::kSize);
}

// Gives each block the range of its largest magnitude. Chunks are written kInt8Rows apart.
void QuantizeRow(const Format& format, const float* row, Int8Chunk* chunks);

void MultiplyInt8(const PanelTile& tile, const Int8Chunk* chunks);

}  // namespace octavo::low_bit
