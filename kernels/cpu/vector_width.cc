#include "kernels/cpu/vector_width.h"

#include "hwy/targets.h"

namespace octavo::cpu {

void LimitVectorWidth(int bits) {
  hwy::DisableTargets((bits < 512 ? HWY_AVX3 : 0) | (bits < 256 ? HWY_AVX2 : 0));
}

std::string_view VectorTargetName() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

}  // namespace octavo::cpu
