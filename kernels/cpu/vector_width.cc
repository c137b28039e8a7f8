#include "kernels/cpu/vector_width.h"

#include "hwy/targets.h"

namespace octavo::cpu {

void LimitVectorWidth(int bits, bool allows_vnni) {
  hwy::DisableTargets((bits < 512 || !allows_vnni ? HWY_AVX3_DL : 0) | (bits < 512 ? HWY_AVX3 : 0) |
                      (bits < 256 ? HWY_AVX2 : 0));
}

bool UsesVnni() { return (hwy::SupportedTargets() & HWY_AVX3_DL) != 0; }

}  // namespace octavo::cpu
