// Float32 normalizations. Each takes the variance about the mean in a second pass, which stays
// accurate when the mean is large.
#pragma once

#include <cstddef>
#include <cstdint>

namespace octavo::cpu {

struct RowNormalization {
  int64_t rows = 1;
  int64_t size = 1;
  float epsilon = 0;
  // If not, the mean counts as zero, as in RMS normalization.
  bool centers = true;
};

// Each but `input` and `output` may be null.
struct RowOperands {
  const float* input = nullptr;
  // One per column.
  const float* scale = nullptr;
  const float* bias = nullptr;
  float* output = nullptr;
  // One per row.
  float* means = nullptr;
  float* inverse_deviations = nullptr;
};

void NormalizeRows(const RowNormalization& shape, const RowOperands& operands);

// (x - center) * factor + bias, with one of each per channel.
struct ChannelAffine {
  const float* center = nullptr;
  const float* factor = nullptr;
  const float* bias = nullptr;
};

// Of an [outer, channels, inner] tensor.
void NormalizeChannels(const float* input, int64_t outer, int64_t channels, int64_t inner,
                       const ChannelAffine& affine, float* output);

// Of one [positions, channels] image, whose neighbouring channels form groups.
struct GroupNormalization {
  int64_t positions = 1;
  int64_t channels = 1;
  int64_t groups = 1;
  float epsilon = 0;
  // Neighbouring channels that share one element of the scale and the bias.
  int64_t channels_per_parameter = 1;

  size_t scratch_bytes() const { return channels * (sizeof(double) + 4 * sizeof(float)); }
};

void NormalizeGroups(const GroupNormalization& shape, const float* input, const float* scale,
                     const float* bias, float* output, void* scratch);

}  // namespace octavo::cpu
