// Which of their compiled forms our vector loops take.
#pragma once

#include <string_view>

namespace octavo::cpu {

// Keeps every loop to vectors of at most `bits`. Call it before other threads run kernels.
void LimitVectorWidth(int bits);

std::string_view VectorTargetName();

}  // namespace octavo::cpu
