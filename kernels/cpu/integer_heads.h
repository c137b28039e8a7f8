// The products of a quantized attention head: bytes less their zero point, as int16, summed exactly
// in int32.
#pragma once

#include <cstdint>

#include "kernels/quantization.h"

namespace octavo::cpu {

struct ByteMatrix {
  const uint8_t* values = nullptr;
  Quantization format;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

// Rows come to be `row_step` apart, which is even, and an odd one ends in a zero.
void CentreRows(const ByteMatrix& matrix, int64_t row_step, int16_t* output);

// The elements that PackPairs writes.
int64_t PackedPairsCount(int64_t rows, int64_t columns);
// For the right side of a product. `panels` is aligned to a cache line.
void PackPairs(const ByteMatrix& matrix, int16_t* panels);

struct PairProduct {
  const int16_t* left = nullptr;
  int64_t left_step = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  const int16_t* panels = nullptr;
  int64_t columns = 0;
  // Its elements become int32.
  float* sums = nullptr;
  int64_t sums_step = 0;
};

void MultiplyPairs(const PairProduct& product);

}  // namespace octavo::cpu
