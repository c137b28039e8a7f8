#include "kernels/cpu/sine.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sine.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// After highway.h, which it needs.
#include "hwy/contrib/math/math-inl.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

// Highway states its accuracy up to here. The C library takes the rest.
constexpr float kLargestAngle = 39000;

template <bool kCosine>
HWY_INLINE void Oscillate(const float* input, float* output, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  ForEachPart(d, count, [&](int64_t first, auto part) HWY_ATTR {
    const auto x = part.Load(input + first);
    const auto in_range = hn::Le(hn::Abs(x), hn::Set(d, kLargestAngle));
    const auto safe = hn::IfThenElseZero(in_range, x);
    part.Store(kCosine ? hn::Cos(d, safe) : hn::Sin(d, safe), output + first);
    if (HWY_LIKELY(hn::AllTrue(d, in_range))) return;
    for (int64_t i = first; i < std::min(first + lanes, count); ++i) {
      if (std::abs(input[i]) <= kLargestAngle) continue;
      output[i] = kCosine ? std::cos(input[i]) : std::sin(input[i]);
    }
  });
}

void SineVectors(const float* input, float* output, int64_t count) {
  Oscillate<false>(input, output, count);
}

void CosineVectors(const float* input, float* output, int64_t count) {
  Oscillate<true>(input, output, count);
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(SineVectors);
HWY_EXPORT(CosineVectors);

}  // namespace

void Sines(const float* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(SineVectors)(input, output, count);
}

void Cosines(const float* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(CosineVectors)(input, output, count);
}

}  // namespace octavo::cpu
#endif
