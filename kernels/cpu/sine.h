// Vectorized sines and cosines, within 2e-7. An element's result does not depend on its position.
#pragma once

#include <cstdint>

namespace octavo::cpu {

void Sines(const float* input, float* output, int64_t count);
void Cosines(const float* input, float* output, int64_t count);

}  // namespace octavo::cpu
