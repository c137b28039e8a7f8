#include "graph/ops/binary.h"

#include <array>
#include <cstring>
#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/cast.h"

namespace octavo {
namespace {

using Signature = BinaryRule::Signature;

// The type to widen both operands from. An integer to a float power is computed in floats.
DataType WorkingType(DataType left, DataType right) { return IsFloat(right) ? right : left; }

// Widens `count` neighbouring elements, or repeats one.
template <typename Wide>
void Load(DataType type, const std::byte* data, int64_t offset, bool repeats, int64_t count,
          Wide* values) {
  cpu::Cast(type, data + offset * ElementSize(type), TypeOf<Wide>(), values, repeats ? 1 : count);
  if (repeats) std::fill_n(values + 1, count - 1, values[0]);
}

template <typename Wide>
void CombineWide(BinaryLoop<Wide> function, const std::array<DataType, 3>& types,
                 const cpu::StridedLoop::Block& block, const RunArgs& run) {
  std::array<std::array<Wide, cpu::kWideChunk>, 2> values;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += cpu::kWideChunk) {
      const int64_t count = std::min(cpu::kWideChunk, block.columns - column);
      for (size_t i = 0; i < values.size(); ++i) {
        Load(types[i], run.input(i), block.Offset(i, row, column), block.column_strides[i] == 0,
             count, values[i].data());
      }
      function(values[0].data(), values[1].data(), count);
      const int64_t offset = block.dense + row * block.columns + column;
      cpu::Cast(TypeOf<Wide>(), values[0].data(), types[2],
                run.output() + offset * ElementSize(types[2]), count);
    }
  }
}

bool HasZero(const std::byte* integers, size_t element_size, int64_t count) {
  constexpr uint64_t kZero = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(integers + i * element_size, &kZero, element_size) == 0) return true;
  }
  return false;
}

bool IsScalarTwo(const Operand& operand) {
  return operand.constant != nullptr && operand.count() == 1 &&
         operand.type != DataType::kFloat64 && operand.constant->ToFloats().front() == 2;
}

// Combines input 0 with input `right`.
Kernel VectorKernel(cpu::Arithmetic function, const CompileArgs& args, size_t right) {
  const auto loop = cpu::StridedLoop::Broadcasting(
      args.outputs[0].shape, {args.inputs[0].shape, args.inputs[right].shape});
  return InfallibleKernel(
      [=](const RunArgs& run) {
        cpu::CombineFloats(function, loop, run.input<float>(0), run.input<float>(right),
                           run.output<float>());
      },
      "vector loop");
}

class BinaryOp final : public Op {
 public:
  explicit BinaryOp(BinaryRule rule) : rule_(std::move(rule)) {}

  std::string_view name() const override { return rule_.name; }
  OpTraits traits() const override {
    return {.data_inputs = Inputs(0, 1), .layout = Layout::kAny, .elementwise = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (rule_.signature != Signature::kPower) {
      ABSL_RETURN_IF_ERROR(CheckSameType(inputs[0], inputs[1]));
    }
    for (const Operand& input : inputs) {
      if (!Accepts(input.type)) return Invalid("does not take inputs of type ", input.type);
    }
    ABSL_ASSIGN_OR_RETURN(Shape shape, Broadcast(inputs[0].shape, inputs[1].shape));
    const bool compares = rule_.signature == Signature::kComparison;
    return TensorInfos{{compares ? DataType::kBool : inputs[0].type, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Operand& left = args.inputs[0];
    const Operand& right = args.inputs[1];
    if (left.type == DataType::kFloat32) {
      if (rule_.vectorized) return VectorKernel(*rule_.vectorized, args, 1);
      if (rule_.signature == Signature::kPower && IsScalarTwo(right)) {
        return VectorKernel(cpu::Arithmetic::kMul, args, 0);
      }
    }
    const auto loop =
        cpu::StridedLoop::Broadcasting(args.outputs[0].shape, {left.shape, right.shape});
    if (left.type == DataType::kFloat32 && rule_.comparison) {
      return InfallibleKernel(
          [loop, comparison = *rule_.comparison](const RunArgs& run) {
            cpu::CompareFloats(comparison, loop, run.input<float>(0), run.input<float>(1),
                               run.output<bool>());
          },
          "vector loop");
    }
    const std::array types = {left.type, right.type, args.outputs[0].type};
    const int64_t divisors =
        rule_.signature == Signature::kDivision && IsInteger(right.type) ? right.count() : 0;
    return Kernel{[=, loops = rule_.loops](const RunArgs& run) {
      if (HasZero(run.input(1), ElementSize(types[1]), divisors)) {
        return Invalid("integer division by zero");
      }
      loop.ParallelForEach([&](const cpu::StridedLoop::Block& block) {
        cpu::VisitWideType(WorkingType(types[0], types[1]), [&]<typename Wide>(Wide) {
          CombineWide(std::get<BinaryLoop<Wide>>(loops), types, block, run);
        });
      });
      return absl::OkStatus();
    }};
  }

 private:
  bool Accepts(DataType type) const {
    if (rule_.signature == Signature::kComparison) return true;
    if ((type == DataType::kBool) != (rule_.signature == Signature::kLogical)) return false;
    return !IsFloat(type) || std::get<BinaryLoop<double>>(rule_.loops) != nullptr;
  }

  BinaryRule rule_;
};

}  // namespace

OpPtr MakeBinaryOp(BinaryRule rule) { return std::make_shared<BinaryOp>(std::move(rule)); }

}  // namespace octavo
