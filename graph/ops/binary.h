// The one op behind every broadcasting function of two tensors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#include "graph/op.h"
#include "kernels/cpu/arithmetic.h"
#include "kernels/cpu/mask.h"

namespace octavo {

// Replaces each left[i] by its result.
template <typename T>
using BinaryLoop = void (*)(T* left, const T* right, int64_t count);
// For each of cpu::WideType's types; null where the operator does not apply.
using BinaryLoops = std::tuple<BinaryLoop<double>, BinaryLoop<int64_t>, BinaryLoop<uint64_t>>;

template <typename Function, typename T>
void RunBinaryLoop(T* left, const T* right, int64_t count) {
  std::transform(left, left + count, right, left, Function());
}

// From functions that hold no state.
template <typename Function>
constexpr BinaryLoops IntegerLoops(Function /*function*/) {
  return {nullptr, RunBinaryLoop<Function, int64_t>, RunBinaryLoop<Function, uint64_t>};
}
template <typename Real, typename Integer>
constexpr BinaryLoops NumberLoops(Real /*real*/, Integer /*integer*/) {
  return {RunBinaryLoop<Real, double>, RunBinaryLoop<Integer, int64_t>,
          RunBinaryLoop<Integer, uint64_t>};
}
template <typename Function>
constexpr BinaryLoops NumberLoops(Function function) {
  return NumberLoops(function, function);
}

struct BinaryRule {
  enum class Signature : uint8_t {
    // Two numbers of one type give that type.
    kArithmetic,
    // The same, and an integer divisor of zero is an error.
    kDivision,
    // Two numbers of any types give the first's type.
    kPower,
    // Two values of one type give bool.
    kComparison,
    // Two bools give bool.
    kLogical,
  };

  std::string_view name;
  Signature signature;
  BinaryLoops loops;
  // Either takes the place of `loops` for float32.
  std::optional<cpu::Arithmetic> vectorized;
  std::optional<cpu::Comparison> comparison;
};

OpPtr MakeBinaryOp(BinaryRule rule);

}  // namespace octavo
