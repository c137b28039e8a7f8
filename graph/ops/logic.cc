// Comparisons, logical and bitwise operators, and Where.

#include <cmath>
#include <functional>
#include <memory>
#include <string>

#include "graph/ops/binary.h"
#include "graph/ops/operands.h"
#include "graph/ops/unary.h"

namespace octavo {
namespace {

using cpu::Comparison;
using Signature = BinaryRule::Signature;

template <typename Function>
OpPtr MakeComparisonOp(std::string_view name, Function function, Comparison comparison) {
  return MakeBinaryOp({.name = name,
                       .signature = Signature::kComparison,
                       .loops = NumberLoops(function),
                       .comparison = comparison});
}

template <typename Function>
absl::Status EmitBitwise(Lowering& lowering, std::string_view name, Function function,
                         Signature signature = Signature::kArithmetic) {
  return lowering.Emit(MakeBinaryOp({name, signature, IntegerLoops(function)}));
}

template <bool kLeft>
struct Shift {
  template <typename T>
  T operator()(T value, T bits) const {
    // C++ leaves a shift by the whole width undefined.
    if (static_cast<uint64_t>(bits) >= 64) return 0;
    return kLeft ? value << bits : value >> bits;
  }
};

class WhereOp final : public Op {
 public:
  std::string_view name() const override { return "Where"; }
  OpTraits traits() const override {
    return {.data_inputs = Inputs(0, 1, 2), .layout = Layout::kAny, .elementwise = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[0].type != DataType::kBool) {
      return Invalid("the condition has type ", inputs[0].type, " but must be bool");
    }
    ABSL_RETURN_IF_ERROR(CheckSameType(inputs[1], inputs[2]));
    ABSL_ASSIGN_OR_RETURN(const Shape choices, Broadcast(inputs[1].shape, inputs[2].shape));
    ABSL_ASSIGN_OR_RETURN(Shape shape, Broadcast(inputs[0].shape, choices));
    return TensorInfos{{inputs[1].type, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const auto loop = cpu::StridedLoop::Broadcasting(
        args.outputs[0].shape, {args.inputs[0].shape, args.inputs[1].shape, args.inputs[2].shape});
    return InfallibleKernel([loop, size = ElementBytes(args.outputs[0])](const RunArgs& run) {
      cpu::Select(loop, size, run.input<bool>(0), run.input(1), run.input(2), run.output());
    });
  }
};

}  // namespace

absl::Status LowerEqual(Lowering& lowering) {
  return lowering.Emit(MakeComparisonOp("Equal", std::equal_to<>(), Comparison::kEqual));
}

absl::Status LowerLess(Lowering& lowering) {
  return lowering.Emit(MakeComparisonOp("Less", std::less<>(), Comparison::kLess));
}

absl::Status LowerLessOrEqual(Lowering& lowering) {
  return lowering.Emit(
      MakeComparisonOp("LessOrEqual", std::less_equal<>(), Comparison::kLessOrEqual));
}

absl::Status LowerGreater(Lowering& lowering) {
  return lowering.Emit(MakeComparisonOp("Greater", std::greater<>(), Comparison::kGreater));
}

absl::Status LowerGreaterOrEqual(Lowering& lowering) {
  return lowering.Emit(
      MakeComparisonOp("GreaterOrEqual", std::greater_equal<>(), Comparison::kGreaterOrEqual));
}

absl::Status LowerIsNaN(Lowering& lowering) {
  return lowering.Emit(MakeComparisonOp("NotEqual", std::not_equal_to<>(), Comparison::kNotEqual),
                       {lowering.input(0), lowering.input(0)});
}

absl::Status LowerIsInf(Lowering& lowering) {
  const auto real = [](double x, UnaryParameters detect) -> double {
    return std::isinf(x) ? (x > 0 ? detect.alpha : detect.beta) : 0;
  };
  const UnaryParameters detect = {lowering.attributes.Flag("detect_positive", true) ? 1.0f : 0.0f,
                                  lowering.attributes.Flag("detect_negative", true) ? 1.0f : 0.0f};
  return lowering.Emit(
      MakeUnaryOp({.name = "IsInf", .real = real, .parameters = detect, .gives_bool = true}));
}

absl::Status LowerNot(Lowering& lowering) {
  return lowering.Emit(MakeUnaryOp({.name = "Not", .logical = [](bool x) { return !x; }}));
}

absl::Status LowerAnd(Lowering& lowering) {
  return EmitBitwise(lowering, "And", std::bit_and<>(), Signature::kLogical);
}

absl::Status LowerOr(Lowering& lowering) {
  return EmitBitwise(lowering, "Or", std::bit_or<>(), Signature::kLogical);
}

absl::Status LowerXor(Lowering& lowering) {
  return EmitBitwise(lowering, "Xor", std::bit_xor<>(), Signature::kLogical);
}

absl::Status LowerBitwiseNot(Lowering& lowering) {
  return lowering.Emit(MakeUnaryOp({.name = "BitwiseNot",
                                    .signed_integer = [](int64_t x) { return ~x; },
                                    .unsigned_integer = [](uint64_t x) { return ~x; }}));
}

absl::Status LowerBitwiseAnd(Lowering& lowering) {
  return EmitBitwise(lowering, "BitwiseAnd", std::bit_and<>());
}

absl::Status LowerBitwiseOr(Lowering& lowering) {
  return EmitBitwise(lowering, "BitwiseOr", std::bit_or<>());
}

absl::Status LowerBitwiseXor(Lowering& lowering) {
  return EmitBitwise(lowering, "BitwiseXor", std::bit_xor<>());
}

absl::Status LowerBitShift(Lowering& lowering) {
  const std::string direction = lowering.attributes.String("direction", "");
  if (direction == "LEFT") return EmitBitwise(lowering, "BitShift", Shift<true>());
  if (direction == "RIGHT") return EmitBitwise(lowering, "BitShift", Shift<false>());
  return Invalid("attribute 'direction' is '", direction, "' but must be 'LEFT' or 'RIGHT'");
}

absl::Status LowerWhere(Lowering& lowering) { return lowering.Emit(std::make_shared<WhereOp>()); }

}  // namespace octavo
