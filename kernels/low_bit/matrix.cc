#include "kernels/low_bit/matrix.h"

#include <algorithm>
#include <bit>

namespace octavo::low_bit {

void Pack(const Format& format, const MatrixSource& source, uint32_t* packed) {
  std::fill_n(packed, format.panels() * format.panel_size(), 0);
  const Codes codes = source.codes;
  const int64_t word_codes = format.word_codes();
  for (int64_t first = 0; first < format.columns; first += kPanelWidth) {
    for (int64_t block = 0; block < format.blocks(); ++block, packed += format.block_size()) {
      const int64_t end = std::min(format.depth, (block + 1) * format.block);
      for (int64_t i = 0; i < std::min(kPanelWidth, format.columns - first); ++i) {
        const BlockParameters parameters = source.parameters(block, first + i);
        packed[i] = std::bit_cast<uint32_t>(parameters.scale);
        if (format.has_zeros) packed[kPanelWidth + i] = std::bit_cast<uint32_t>(parameters.zero);
        uint32_t* word = packed + format.header_size() + i;
        for (int64_t k = block * format.block; k < end; k += word_codes, word += kPanelWidth) {
          const int64_t start = (first + i) * source.column_step + k * source.depth_step;
          uint32_t bits = 0;
          for (int j = 0; j < std::min(word_codes, end - k); ++j) {
            bits |= codes[start + j * source.depth_step] << CodeShift(format.bits, j);
          }
          *word = bits;
        }
      }
    }
  }
}

}  // namespace octavo::low_bit
