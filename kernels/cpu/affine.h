// Conversions between real values and integers, general enough for each of TensorFlow's rules.
//
// The rules of a tensor's channels form a float64 table with a row for each field, so that they can
// be computed from ranges that arrive with a request. As in rescale.h, the elements of one call
// belong either to one channel or to consecutive ones.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/data_type.h"

namespace octavo::cpu {

enum class Rounding : uint8_t { kDown, kHalfAway, kHalfEven };

// clamp(round((clamp(x, least, greatest) - origin) * scale + bias) + zero_point, min, max)
//
// The part inside `round` is float32 arithmetic, and the rest is exact. NaN gives `min`.
struct QuantizeRule {
  static constexpr int64_t kRows = 8;

  float least = -std::numeric_limits<float>::infinity();
  float greatest = std::numeric_limits<float>::infinity();
  float origin = 0;
  float scale = 1;
  float bias = 0;
  double zero_point = 0;
  int32_t min = 0;
  int32_t max = 0;

  void Store(double* table, int64_t channels, int64_t channel) const;
};

// float32(q - zero_point) * scale + bias
struct DequantizeRule {
  static constexpr int64_t kRows = 3;

  int32_t zero_point = 0;
  float scale = 1;
  float bias = 0;

  void Store(double* table, int64_t channels, int64_t channel) const;
};

struct RuleTable {
  // The first element's entry in the first row.
  const double* entries;
  int64_t channels;
  bool channel_advances;
};

void AffineQuantize(const float* input, int64_t count, const RuleTable& rules, Rounding rounding,
                    int32_t* output);
void AffineDequantize(const int32_t* input, int64_t count, const RuleTable& rules, float* output);

// Between int32 and an integer type of up to 32 bits, which must hold every value.
void WidenIntegers(const void* input, DataType type, int64_t count, int32_t* output);
void NarrowIntegers(const int32_t* input, int64_t count, DataType type, void* output);

// Widens [least, greatest] to hold every value. Returns false if one is not finite.
bool ExtendRange(const float* input, int64_t count, float& least, float& greatest);

}  // namespace octavo::cpu
