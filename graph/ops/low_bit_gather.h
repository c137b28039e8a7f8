// Gather from a quantized table, which dequantizes only what it picks.
#pragma once

#include <cstdint>

#include "graph/op.h"

namespace octavo {

struct LowBitTable {
  // Codes of fewer than 8 bits share the bytes of the last axis, the first in the low bits.
  int bits = 8;
  // The same for the zero points, whose rows start on whole bytes. Otherwise each has a byte.
  bool packs_zeros = false;
  bool is_signed = false;
  // Where there are no zero points.
  int zero = 0;
  int64_t gather_axis = 0;
  int64_t block_axis = 0;
  int64_t block = 1;
  // An index out of range gives zeros, and not an error.
  bool forgives_indices = false;
};

// Takes the codes, the indices, the scales and optional zero points. The scales have the table's
// rank, and along each axis either one entry, or one for each index or block.
OpPtr MakeLowBitGather(const LowBitTable& table);

// Whether each element of an int8 or uint8 tensor is also an int4 or uint4.
bool FitsFourBits(const Tensor& codes);

// Such a tensor, whose last size is even, with two codes in each byte.
Tensor PackFourBits(const Tensor& codes);

}  // namespace octavo
