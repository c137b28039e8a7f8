// Rows of floats times a packed matrix. A row's bytes depend neither on the other rows, nor on the
// threads, nor on the vector width. Only SSE2, which has no fused multiply-add, rounds differently.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/float_epilogue.h"
#include "kernels/low_bit/matrix.h"
#include "kernels/stop.h"

namespace octavo::low_bit {

enum class Arithmetic : uint8_t {
  // The bytes of cpu::FloatProduct on the dequantized weights.
  kFloat,
  // Each block of each row is first rounded to int8, and the sums are exact. Not for levels.
  kInt8,
};

struct Product {
  Format format;
  Arithmetic arithmetic = Arithmetic::kFloat;
  FloatEpilogue epilogue;
  // Positive.
  int64_t rows = 1;
  // No more than this many share the work.
  int64_t threads = 1;
};

struct ProductOperands {
  const float* input = nullptr;
  const uint32_t* weights = nullptr;
  // Optional: one for each column, and one for each output.
  const float* bias = nullptr;
  const float* residual = nullptr;
  float* output = nullptr;
  // Aligned to a cache line.
  void* scratch = nullptr;
  const Stop* stop = nullptr;
};

size_t ScratchBytes(const Product& product);

void Multiply(const Product& product, const ProductOperands& operands);

}  // namespace octavo::low_bit
