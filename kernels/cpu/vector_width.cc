#include "kernels/cpu/vector_width.h"

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_width.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// Dispatched like any loop, so it tells what runs and not what was asked for.
int64_t RunningTarget() { return HWY_TARGET; }

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(RunningTarget);

int64_t Target() { return HWY_DYNAMIC_DISPATCH(RunningTarget)(); }

int64_t above_cap = 0;

int64_t TargetsWiderThan(int bits) {
  return (bits < 512 ? HWY_AVX3 | HWY_AVX3_DL : 0) | (bits < 256 ? HWY_AVX2 : 0);
}

}  // namespace

void CapVectors(int bits, bool allows_vnni) {
  above_cap = TargetsWiderThan(bits) | (allows_vnni ? 0 : HWY_AVX3_DL);
  LimitVectorWidth(bits);
}

void LimitVectorWidth(int bits) {
  hwy::DisableTargets(above_cap | TargetsWiderThan(bits));
  // SupportedTargets returns the targets that are left, but points the dispatch at all that the CPU
  // has. So nothing else may call it.
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

std::string_view VectorTarget() { return hwy::TargetName(Target()); }

int VectorBits() { return Target() <= HWY_AVX3 ? 512 : Target() == HWY_AVX2 ? 256 : 128; }

bool UsesVnni() { return Target() == HWY_AVX3_DL; }

}  // namespace octavo::cpu
#endif
