// A [depth, column] matrix of 4-bit or 8-bit codes, packed the same way on every CPU.
//
//   weight = (code - zero) * scale,  or  levels[code] * scale
//
// Each block of neighbours along the depth has its own scale and zero. A panel of kPanelWidth
// columns holds its blocks one after another, each as rows of 32-bit words with a word for each
// column: the scales, the zeros if they vary, and then the codes. A word holds four codes of 8
// bits. Of eight codes of 4 bits, the first four are the low halves of its bytes.
#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/low_bit/codes.h"
#include "kernels/shape.h"

namespace octavo::low_bit {

inline constexpr int64_t kPanelWidth = 32;

using Levels = std::array<float, 16>;

struct Format {
  // All positive, and the block is no larger than the depth.
  int64_t depth = 1;
  int64_t columns = 1;
  int64_t block = 1;
  int bits = 4;
  bool has_zeros = false;
  // For all blocks, unless they have their own: 0 or a power of two.
  float zero = 0;
  // For 4 bits only. It must outlive the format.
  const Levels* levels = nullptr;

  int64_t blocks() const { return CeilDiv(depth, block); }
  int64_t panels() const { return CeilDiv(columns, kPanelWidth); }
  int64_t word_codes() const { return 32 / bits; }
  int64_t block_words() const { return CeilDiv(block, word_codes()); }
  // In words.
  int64_t header_size() const { return (has_zeros ? 2 : 1) * kPanelWidth; }
  int64_t block_size() const { return header_size() + block_words() * kPanelWidth; }
  int64_t panel_size() const { return blocks() * block_size(); }
  Shape packed_shape() const { return {panels(), blocks(), block_size()}; }
};

// Where the code at `position` of a word starts.
constexpr int CodeShift(int bits, int position) {
  return bits == 8 ? 8 * position : position % 4 * 8 + position / 4 * 4;
}

struct BlockParameters {
  float scale = 0;
  float zero = 0;
};

struct MatrixSource {
  Codes codes;
  // In codes.
  int64_t depth_step = 0;
  int64_t column_step = 0;
  absl::FunctionRef<BlockParameters(int64_t block, int64_t column)> parameters;
};

void Pack(const Format& format, const MatrixSource& source, uint32_t* packed);

}  // namespace octavo::low_bit
