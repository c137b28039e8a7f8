// Quantizes by ranges that come from the values themselves, for a model that has none. The bytes
// are the same on every CPU.
#pragma once

#include <cstdint>

namespace octavo::cpu {

struct QuantizedRows {
  uint8_t* values;
  // One for each row.
  float* scales;
  uint8_t* zero_points;
};

// A row with a value that is not finite gets a scale of NaN, which then reaches its results.
void QuantizeRows(const float* input, int64_t rows, int64_t size, const QuantizedRows& output);

struct ChannelSplit {
  int64_t outer;
  int64_t channels;
  int64_t inner;
};

// To ±127 with no zero point, and a scale for each channel. False if a value is not finite.
bool QuantizeChannels(const float* input, const ChannelSplit& shape, int8_t* output, float* scales);

}  // namespace octavo::cpu
