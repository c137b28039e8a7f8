// Applies an Epilogue to exact sums while they are still in cache.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/epilogue.h"
#include "kernels/product.h"
#include "kernels/workspace.h"

namespace octavo::product {

// What the epilogue does with each channel, for the positions of one zero point and input scale.
// The arrays repeat the channels up to `period`, so that narrow outputs fill whole vectors.
struct ChannelTerms {
  int64_t channels = 0;
  int64_t period = 0;
  // Added to the sums modulo 2^32.
  uint32_t* offsets;
  // Each is in steps of the next rounding, unless a GELU or the output comes first.
  float* multipliers;
  float* addends;
  bool has_addends = false;
};

// Whether the input's scale is part of the multipliers. Otherwise it is applied before them.
inline bool FoldsInputScale(const Epilogue& epilogue) {
  return IsEightBit(epilogue.output.type) || epilogue.inner || epilogue.unbiased;
}

ChannelTerms MakeChannelTerms(int64_t channels, Scratch& scratch);

// Chooses a period for about so many positions, after which all the arrays must be set again.
void SetPeriod(int64_t positions, ChannelTerms& terms);

// Fills all but `offsets`.
void SetScales(const ProductOperands& operands, const Epilogue& epilogue, float input_scale,
               ChannelTerms& terms);

// offset = bias - zero_point * centred_sum + floor * row_sum
void SetOffsets(std::span<const int32_t> bias, uint32_t zero_point, const uint32_t* centred_sums,
                uint32_t floor, const uint32_t* row_sums, ChannelTerms& terms);

// The sums of whole positions, and the elements that go with them.
struct Stretch {
  int32_t* sums;
  int64_t count;
  const uint8_t* residual;
  uint8_t* output;
  // 1 if it is folded.
  float input_scale;
};

// May overwrite the sums, and read past their end by kSlack. Of `operands`, it matters only which
// are present.
void Requantize(std::span<const Stretch> stretches, const ChannelTerms& terms,
                const ProductOperands& operands, const Epilogue& epilogue);

}  // namespace octavo::product
