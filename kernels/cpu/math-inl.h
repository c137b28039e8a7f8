// Transcendental functions on vectors of float32. Each passes NaN through. The coefficients are
// minimax fits of the relative error.
//
// Include this after hwy/foreach_target.h: it is compiled once per target.
#if defined(OCTAVO_KERNELS_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_MATH_INL_H
#undef OCTAVO_KERNELS_CPU_MATH_INL_H
#else
#define OCTAVO_KERNELS_CPU_MATH_INL_H
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Coefficients run from the highest power down.
template <typename D, typename... Floats>
HWY_INLINE hn::Vec<D> Polynomial(D d, hn::Vec<D> x, float leading, Floats... rest) {
  hn::Vec<D> sum = hn::Set(d, leading);
  ((sum = hn::MulAdd(sum, x, hn::Set(d, rest))), ...);
  return sum;
}

// Given NaN, the instructions keep their second operand.
template <typename D>
HWY_INLINE hn::Vec<D> Within(D d, float limit, hn::Vec<D> x) {
  return hn::Min(hn::Set(d, limit), hn::Max(hn::Set(d, -limit), x));
}

// Exp, of x up to 89.
template <typename D>
HWY_INLINE hn::Vec<D> BoundedExp(D d, hn::Vec<D> x) {
  const hn::RebindToSigned<D> ints;
  const auto underflows = hn::Lt(x, hn::Set(d, -86.6f));
  x = hn::IfThenZeroElse(underflows, x);

  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and the 126 leaves the exponent field
  // of 2^(n-1) in the low bits; 2^n itself may be infinite when the result is not.
  const auto shifter = hn::Set(d, 12582912.0f + 126.0f);
  const auto shifted = hn::MulAdd(x, hn::Set(d, 1.44269504f), shifter);
  const auto n = hn::Sub(shifted, shifter);
  const auto half_scale = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(ints, shifted)));
  // The first part of ln 2 has few enough bits that its product with n is exact.
  const auto coarse = hn::NegMulAdd(n, hn::Set(d, 0.693145751953125f), x);
  const auto r = hn::NegMulAdd(n, hn::Set(d, 1.42860682e-6f), coarse);
  const auto twice_exp_r =
      Polynomial(d, r, 2 * 0.00138142215f, 2 * 0.00836889907f, 2 * 0.0416684058f, 2 * 0.166665191f,
                 2 * 0.499999933f, 2.0f, 2.0f);
  return hn::IfThenZeroElse(underflows, hn::Mul(twice_exp_r, half_scale));
}

// Within 2 ULP. Results below 2^-125 become zero, because subnormal numbers are slow downstream.
template <typename D>
HWY_INLINE hn::Vec<D> Exp(D d, hn::Vec<D> x) {
  return BoundedExp(d, hn::Min(hn::Set(d, 89.0f), x));
}

// Within 8 ULP, and exactly ±1 in the tails.
template <typename D>
HWY_INLINE hn::Vec<D> Erf(D d, hn::Vec<D> x) {
  // At this limit the quotient is at least 1, with or without a fused multiply-add.
  x = Within(d, 3.920003f, x);
  const auto square = hn::Mul(x, x);
  const auto numerator = Polynomial(d, square, 2.05008678e-6f, 2.84883194e-4f, 0.0037656317f,
                                    0.0527487695f, 0.190406784f, 1.12837911f);
  const auto denominator = Polynomial(d, square, 3.80917336e-5f, 0.00116253935f, 0.0149692465f,
                                      0.114109248f, 0.502076387f, 1.0f);
  return Within(d, 1.0f, hn::Div(hn::Mul(x, numerator), denominator));
}

// Within 8 ULP, and exactly ±1 in the tails.
template <typename D>
HWY_INLINE hn::Vec<D> Tanh(D d, hn::Vec<D> x) {
  x = Within(d, 9.02f, x);
  const auto square = hn::Mul(x, x);
  const auto numerator =
      Polynomial(d, square, 1.33191289e-8f, 2.05835277e-5f, 0.00349403755f, 0.133797199f, 1.0f);
  const auto denominator =
      Polynomial(d, square, 7.76204445e-7f, 3.28309776e-4f, 0.025871085f, 0.467130363f, 1.0f);
  return Within(d, 1.0f, hn::Div(hn::Mul(x, numerator), denominator));
}

template <typename D>
HWY_INLINE hn::Vec<D> Sigmoid(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1.0f);
  return hn::Div(one, hn::Add(one, Exp(d, hn::Neg(x))));
}

// x (1 + erf(x / √2)) / 2, within 8 ULP of x.
template <typename D>
HWY_INLINE hn::Vec<D> Gelu(D d, hn::Vec<D> x) {
  const auto half_x = hn::Mul(x, hn::Set(d, 0.5f));
  return hn::MulAdd(half_x, Erf(d, hn::Mul(x, hn::Set(d, 0.707106781f))), half_x);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
