// The weights of a float product, packed for float_tile.h. The packing is the same on every CPU.
#pragma once

#include <cstdint>

#include "kernels/stop_pacer.h"

namespace octavo::cpu {

// Where the weights of each group's [tap, input, output] lie. Taps are neighbours.
struct FloatWeightLayout {
  int64_t groups = 1;
  int64_t taps = 1;
  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t group_step = 0;
  int64_t input_step = 0;
  int64_t output_step = 0;

  bool operator==(const FloatWeightLayout&) const = default;
};

// Each group is a [tap * input, output] matrix in panels.
struct FloatPanels {
  const float* values = nullptr;
  int64_t row_step = 0;
  int64_t panel_step = 0;
  int64_t group_step = 0;
};

// The floats that packing takes: at most twice as many, and a few more.
int64_t PackedCount(const FloatWeightLayout& layout);

FloatPanels PackFloatWeights(const FloatWeightLayout& layout, const float* weights, float* packed,
                             StopPacer& pacer);

}  // namespace octavo::cpu
