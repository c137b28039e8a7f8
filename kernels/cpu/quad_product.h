// A matrix product for AVX2 without VNNI, in five instructions per 64 products where oneDNN takes
// six: it adds four products in int16 before widening, and not two.
//
// With inputs of at most 128 (see outliers.h) that is exact if the positive weights of the four add
// up to at most 255, and the negative ones to at least -256. In trained weights nearly all do. The
// rest are trimmed, and what was cut off is added one product at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"

namespace octavo::cpu {

struct QuadWeights {
  struct Trimming {
    int32_t row;
    int32_t channel;
    int32_t weight;
  };

  AlignedBuffer panels;
  std::vector<Trimming> trimmings;
};

// `tile` has one tap and one group. Empty if so much needs trimming that oneDNN would be faster.
std::optional<QuadWeights> PackQuads(const ProductShape& tile, const int8_t* rows);

// Writes [position, channel] sums of input times row. Reads up to 7 bytes past the input's end.
void QuadProduct(const ProductShape& tile, const uint8_t* input, const QuadWeights& weights,
                 int32_t* sums);

}  // namespace octavo::cpu
