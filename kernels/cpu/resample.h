// Resizes the middle axis of an [outer, size, inner] tensor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/resample.h"
#include "kernels/stop.h"

namespace octavo::cpu {

struct ResamplePass {
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
  ResampleTable table;

  int64_t outputs() const { return std::ssize(table.sources) / table.taps; }
};

// Copies each output's one source.
void ResampleNearest(const ResamplePass& pass, size_t element_size, const void* input,
                     void* output);

void ResampleWeighted(const ResamplePass& pass, const float* input, float* output,
                      const Stop* stop);

}  // namespace octavo::cpu
