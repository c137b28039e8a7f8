// Arithmetic on two or more tensors. Integers wrap around.

#include <cmath>
#include <functional>
#include <type_traits>

#include "graph/ops/binary.h"
#include "graph/ops/registry.h"
#include "graph/ops/wrapping.h"

namespace octavo {
namespace {

using cpu::Arithmetic;
using Signature = BinaryRule::Signature;

constexpr Wrapping<std::multiplies<>> kMultiply;

template <typename T>
bool IsMinusOne(T value) {
  return std::is_signed_v<T> && value == static_cast<T>(-1);
}

// The least int64 divided by -1 would trap.
constexpr auto kQuotient = [](auto a, auto b) { return IsMinusOne(b) ? kMultiply(a, b) : a / b; };
constexpr auto kRemainder = [](auto a, auto b) { return IsMinusOne(b) ? 0 : a % b; };

// Takes the divisor's sign, as in Python.
constexpr auto kFloorRemainder = [](auto a, auto b) {
  const auto remainder = kRemainder(a, b);
  return remainder != 0 && (remainder > 0) != (b > 0) ? remainder + b : remainder;
};

constexpr auto kIntegerPower = []<typename T>(T base, T exponent) -> T {
  // A negative power truncates to zero unless the base is 1 or -1.
  if (std::cmp_less(exponent, 0) && base != 1 && !IsMinusOne(base)) return 0;
  T result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits /= 2) {
    if (bits % 2 == 1) result = kMultiply(result, base);
    base = kMultiply(base, base);
  }
  return result;
};

template <typename Function>
OpPtr MakeWrappingOp(std::string_view name, Function /*function*/, Arithmetic vectorized) {
  return MakeBinaryOp(
      {name, Signature::kArithmetic, NumberLoops(Wrapping<Function>()), vectorized});
}

OpPtr MakeAddOp() { return MakeWrappingOp("Add", std::plus<>(), Arithmetic::kAdd); }

// Combines any number of inputs, from the left.
absl::Status EmitChain(Lowering& lowering, const OpPtr& op) {
  ValueId result = lowering.input(0);
  for (size_t i = 1; i < lowering.call.inputs.size(); ++i) {
    if (lowering.input(i) == kOmitted) return Invalid("input ", i, " is required");
    result = lowering.Add(op, {result, lowering.input(i)});
  }
  return lowering.Return(result);
}

template <typename Better>
absl::Status EmitExtreme(Lowering& lowering, std::string_view name, Arithmetic vectorized) {
  const auto pick = [](auto a, auto b) { return Better()(a, b) || std::isnan(a) ? a : b; };
  return EmitChain(lowering,
                   MakeBinaryOp({name, Signature::kArithmetic, NumberLoops(pick), vectorized}));
}

}  // namespace

absl::Status LowerAdd(Lowering& lowering) { return lowering.Emit(MakeAddOp()); }

absl::Status LowerSub(Lowering& lowering) {
  return lowering.Emit(MakeWrappingOp("Sub", std::minus<>(), Arithmetic::kSub));
}

absl::Status LowerMul(Lowering& lowering) {
  return lowering.Emit(MakeWrappingOp("Mul", std::multiplies<>(), Arithmetic::kMul));
}

absl::Status LowerDiv(Lowering& lowering) {
  return lowering.Emit(MakeBinaryOp(
      {"Div", Signature::kDivision, NumberLoops(std::divides<>(), kQuotient), Arithmetic::kDiv}));
}

absl::Status LowerMod(Lowering& lowering) {
  const auto real = [](double a, double b) { return std::fmod(a, b); };
  const BinaryLoops loops = lowering.attributes.Flag("fmod") ? NumberLoops(real, kRemainder)
                                                             : IntegerLoops(kFloorRemainder);
  return lowering.Emit(MakeBinaryOp({"Mod", Signature::kDivision, loops}));
}

absl::Status LowerPow(Lowering& lowering) {
  const auto real = [](double base, double exponent) {
    // The cube in Gelu's tanh form is too common to leave to pow.
    return exponent == 3 ? base * base * base : std::pow(base, exponent);
  };
  return lowering.Emit(MakeBinaryOp({"Pow", Signature::kPower, NumberLoops(real, kIntegerPower)}));
}

absl::Status LowerPRelu(Lowering& lowering) {
  const auto real = [](double x, double slope) { return x < 0 ? x * slope : x; };
  const auto integer = [](auto x, auto slope) { return x > 0 ? x : kMultiply(x, slope); };
  return lowering.Emit(MakeBinaryOp(
      {"PRelu", Signature::kArithmetic, NumberLoops(real, integer), Arithmetic::kPRelu}));
}

absl::Status LowerMax(Lowering& lowering) {
  return EmitExtreme<std::greater<>>(lowering, "Max", Arithmetic::kMax);
}

absl::Status LowerMin(Lowering& lowering) {
  return EmitExtreme<std::less<>>(lowering, "Min", Arithmetic::kMin);
}

absl::Status LowerSum(Lowering& lowering) { return EmitChain(lowering, MakeAddOp()); }

absl::Status LowerMean(Lowering& lowering) {
  ABSL_RETURN_IF_ERROR(LowerSum(lowering));
  const ValueId sum = lowering.results.front();
  const ValueId count =
      lowering.graph.AddConstant(Tensor::Scalar(std::ssize(lowering.call.inputs)));
  ABSL_ASSIGN_OR_RETURN(const ValueId divisor, lowering.Add("CastLike", {count, sum}));
  ABSL_ASSIGN_OR_RETURN(const ValueId mean, lowering.Add("Div", {sum, divisor}));
  return lowering.Return(mean);
}

}  // namespace octavo
