// Mathematical functions of one tensor.

#include <cmath>

#include "graph/ops/registry.h"
#include "graph/ops/unary.h"
#include "kernels/cpu/sine.h"

namespace octavo {
namespace {

using cpu::Activation;

template <double (*kFunction)(double)>
absl::Status EmitReal(Lowering& lowering, std::string_view name,
                      std::optional<Activation> vectorized = std::nullopt) {
  const auto real = [](double x, UnaryParameters) { return kFunction(x); };
  return lowering.Emit(MakeUnaryOp({.name = name, .real = real, .vectorized = vectorized}));
}

double Reciprocal(double x) { return 1 / x; }

// The least int64 stays as it is.
int64_t Negate(int64_t x) { return static_cast<int64_t>(-static_cast<uint64_t>(x)); }

}  // namespace

absl::Status LowerAbs(Lowering& lowering) {
  return lowering.Emit(MakeUnaryOp({
      .name = "Abs",
      .real = [](double x, UnaryParameters) { return std::abs(x); },
      .signed_integer = [](int64_t x) { return x < 0 ? Negate(x) : x; },
      .unsigned_integer = [](uint64_t x) { return x; },
      .vectorized = Activation::kAbs,
  }));
}

absl::Status LowerNeg(Lowering& lowering) {
  return lowering.Emit(MakeUnaryOp({
      .name = "Neg",
      .real = [](double x, UnaryParameters) { return -x; },
      .signed_integer = Negate,
      .vectorized = Activation::kNeg,
  }));
}

absl::Status LowerSign(Lowering& lowering) {
  return lowering.Emit(MakeUnaryOp({
      .name = "Sign",
      .real = [](double x, UnaryParameters) { return x > 0 ? 1 : (x < 0 ? -1 : x); },
      .signed_integer = [](int64_t x) -> int64_t { return (x > 0) - (x < 0); },
      .unsigned_integer = [](uint64_t x) -> uint64_t { return x > 0; },
  }));
}

absl::Status LowerErf(Lowering& lowering) {
  return EmitReal<erf>(lowering, "Erf", Activation::kErf);
}
absl::Status LowerExp(Lowering& lowering) {
  return EmitReal<exp>(lowering, "Exp", Activation::kExp);
}
absl::Status LowerReciprocal(Lowering& lowering) {
  return EmitReal<Reciprocal>(lowering, "Reciprocal", Activation::kReciprocal);
}
absl::Status LowerSqrt(Lowering& lowering) {
  return EmitReal<sqrt>(lowering, "Sqrt", Activation::kSqrt);
}
absl::Status LowerTanh(Lowering& lowering) {
  return EmitReal<tanh>(lowering, "Tanh", Activation::kTanh);
}

absl::Status LowerCeil(Lowering& lowering) { return EmitReal<ceil>(lowering, "Ceil"); }
absl::Status LowerFloor(Lowering& lowering) { return EmitReal<floor>(lowering, "Floor"); }
absl::Status LowerRound(Lowering& lowering) { return EmitReal<rint>(lowering, "Round"); }
absl::Status LowerLog(Lowering& lowering) { return EmitReal<log>(lowering, "Log"); }
absl::Status LowerSin(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters) { return std::sin(x); };
  return lowering.Emit(MakeUnaryOp({.name = "Sin", .real = real, .float_loop = cpu::Sines}));
}

absl::Status LowerCos(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters) { return std::cos(x); };
  return lowering.Emit(MakeUnaryOp({.name = "Cos", .real = real, .float_loop = cpu::Cosines}));
}

absl::Status LowerTan(Lowering& lowering) { return EmitReal<tan>(lowering, "Tan"); }
absl::Status LowerAsin(Lowering& lowering) { return EmitReal<asin>(lowering, "Asin"); }
absl::Status LowerAcos(Lowering& lowering) { return EmitReal<acos>(lowering, "Acos"); }
absl::Status LowerAtan(Lowering& lowering) { return EmitReal<atan>(lowering, "Atan"); }
absl::Status LowerSinh(Lowering& lowering) { return EmitReal<sinh>(lowering, "Sinh"); }
absl::Status LowerCosh(Lowering& lowering) { return EmitReal<cosh>(lowering, "Cosh"); }
absl::Status LowerAsinh(Lowering& lowering) { return EmitReal<asinh>(lowering, "Asinh"); }
absl::Status LowerAcosh(Lowering& lowering) { return EmitReal<acosh>(lowering, "Acosh"); }
absl::Status LowerAtanh(Lowering& lowering) { return EmitReal<atanh>(lowering, "Atanh"); }

}  // namespace octavo
