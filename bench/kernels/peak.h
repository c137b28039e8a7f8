// The rate of the CPU's int8 multiply instructions with every operand in a register.
#pragma once

#include <cstdint>

#include "kernels/onednn/isa.h"

namespace octavo {

// Runs a short burst and returns its number of products: 0 below AVX2. It does not use AMX.
int64_t MultiplyAtPeak(const onednn::Isa& isa);

}  // namespace octavo
