#include "kernels/cpu/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// Unlike Min and Max, this passes NaN through on every target.
HWY_INLINE Vector Bound(Vector x, Vector low, Vector high) {
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}

template <typename Function>
HWY_INLINE void MapFloats(const float* input, float* output, int64_t count, Function function) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(function(hn::LoadU(d, input + i)), d, output + i);
  }
  if (i < count) hn::StoreN(function(hn::LoadN(d, input + i, count - i)), d, output + i, count - i);
}

void ActivateVectors(Activation function, float alpha, float beta, const float* input,
                     float* output, int64_t count) {
  const Floats d;
  const Vector a = hn::Set(d, alpha);
  const Vector b = hn::Set(d, beta);
  const Vector zero = hn::Zero(d);
  const Vector one = hn::Set(d, 1.0f);
  const auto map = [&](auto body) HWY_ATTR { MapFloats(input, output, count, body); };
  const auto hard_sigmoid = [=](Vector x)
                                HWY_ATTR { return Bound(hn::Add(hn::Mul(a, x), b), zero, one); };
  switch (function) {
    case Activation::kAbs:
      return map([](Vector x) HWY_ATTR { return hn::Abs(x); });
    case Activation::kClip:
      return map([=](Vector x) HWY_ATTR { return Bound(x, a, b); });
    case Activation::kErf:
      return map([=](Vector x) HWY_ATTR { return Erf(d, x); });
    case Activation::kExp:
      return map([=](Vector x) HWY_ATTR { return Exp(d, x); });
    case Activation::kGelu:
      return map([=](Vector x) HWY_ATTR { return Gelu(d, x); });
    case Activation::kGeluTanh:
      // (1 + tanh u) / 2 is sigmoid(2u), which does not cancel for negative u.
      return map([=](Vector x) HWY_ATTR {
        const Vector slope = Polynomial(d, hn::Mul(x, x), 0.0713548163f, 1.59576912f);
        return hn::Mul(x, Sigmoid(d, hn::Mul(x, slope)));
      });
    case Activation::kHardSigmoid:
      return map(hard_sigmoid);
    case Activation::kHardSwish:
      return map([=](Vector x) HWY_ATTR { return hn::Mul(x, hard_sigmoid(x)); });
    case Activation::kLeakyRelu:
      return map([=](Vector x)
                     HWY_ATTR { return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(a, x), x); });
    case Activation::kNeg:
      return map([](Vector x) HWY_ATTR { return hn::Neg(x); });
    case Activation::kReciprocal:
      return map([=](Vector x) HWY_ATTR { return hn::Div(one, x); });
    case Activation::kSigmoid:
      return map([=](Vector x) HWY_ATTR { return Sigmoid(d, x); });
    case Activation::kSqrt:
      return map([](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case Activation::kSwish:
      return map([=](Vector x) HWY_ATTR { return hn::Mul(x, Sigmoid(d, hn::Mul(a, x))); });
    case Activation::kTanh:
      return map([=](Vector x) HWY_ATTR { return Tanh(d, x); });
  }
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "kernels/cpu/strided_loop.h"
#include "kernels/parallel.h"

namespace octavo::cpu {

HWY_EXPORT(ActivateVectors);

void Activate(Activation function, float alpha, float beta, const float* input, float* output,
              int64_t count) {
  ParallelFor(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(ActivateVectors)(function, alpha, beta, input + begin, output + begin,
                                          end - begin);
  });
}

}  // namespace octavo::cpu
#endif
