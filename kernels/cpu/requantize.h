// Applies an Epilogue to exact sums while they are still in cache.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/aligned_buffer.h"
#include "kernels/epilogue.h"
#include "kernels/product.h"

namespace octavo::cpu {

// What the epilogue does with each channel, for the positions of one zero point and input scale.
// The arrays repeat the channels up to `period`, so that narrow outputs fill whole vectors.
struct ChannelTerms {
  int64_t channels = 0;
  int64_t period = 0;
  // uint32, added to the sums modulo 2^32.
  AlignedBuffer offsets;
  // float32. Each is in steps of the next rounding, unless a GELU or the output comes first.
  AlignedBuffer multipliers;
  AlignedBuffer addends;
  bool has_addends = false;
  // Applied on its own before the multipliers, for float32 and int32 outputs.
  float input_scale = 1;
};

// Sizes the arrays and fills all but `offsets`.
void SetScales(const ProductShape& shape, const ProductOperands& operands, const Epilogue& epilogue,
               float input_scale, ChannelTerms& terms);

// offset = bias - zero_point * centred_sum + floor * row_sum
void SetOffsets(std::span<const int32_t> bias, uint32_t zero_point, const uint32_t* centred_sums,
                uint32_t floor, const uint32_t* row_sums, ChannelTerms& terms);

// Finishes `positions` rows of sums, which start at element `first` of the output and residual.
// May overwrite the sums, and read past their end by kSlack.
void Requantize(int32_t* sums, int64_t positions, int64_t first, const ChannelTerms& terms,
                const ProductOperands& operands, const Epilogue& epilogue);

}  // namespace octavo::cpu
