#include "graph/ops/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>

#include "graph/ops/operands.h"
#include "graph/ops/views.h"
#include "graph/ops/wrapping.h"
#include "kernels/cpu/cast.h"
#include "kernels/cpu/reduce.h"

namespace octavo {
namespace {

using Kind = ReduceOp::Kind;

constexpr Wrapping<std::plus<>> kAdd;
constexpr Wrapping<std::multiplies<>> kMultiply;

// The total of no elements of `type`.
template <typename Total>
Total Start(Kind kind, DataType type) {
  if (kind == Kind::kProd) return 1;
  if (kind != Kind::kMax && kind != Kind::kMin && kind != Kind::kLogSumExp) return 0;
  if constexpr (std::is_floating_point_v<Total>) {
    return (kind == Kind::kMin ? 1 : -1) * std::numeric_limits<Total>::infinity();
  } else {
    return VisitType(type, [&]<typename T>(T) {
      using Limits = std::numeric_limits<T>;
      return static_cast<Total>(kind == Kind::kMin ? Limits::max() : Limits::lowest());
    });
  }
}

double LogOfExpSum(double a, double b) {
  if (a == b) return a + std::log(2.0);  // Their difference is NaN if both are infinite.
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

template <typename Total>
Total Accumulate(Kind kind, Total total, Total x) {
  if (kind == Kind::kMax) return x > total || std::isnan(x) ? x : total;
  if (kind == Kind::kMin) return x < total || std::isnan(x) ? x : total;
  if (kind == Kind::kProd) return kMultiply(total, x);
  if (kind == Kind::kLogSumExp) return static_cast<Total>(LogOfExpSum(total, x));
  if (kind == Kind::kL1 && !(x > 0)) x = kMultiply(x, static_cast<Total>(-1));
  return kAdd(total, kind == Kind::kL2 || kind == Kind::kSumSquare ? kMultiply(x, x) : x);
}

// `terms` elements went into each total.
template <typename Total>
void Finish(Kind kind, int64_t terms, std::span<Total> totals) {
  if (kind == Kind::kMean && (terms > 0 || std::is_floating_point_v<Total>)) {
    for (Total& total : totals) total /= static_cast<Total>(terms);
  }
  if constexpr (std::is_floating_point_v<Total>) {
    if (kind != Kind::kL2 && kind != Kind::kLogSum) return;
    for (Total& total : totals) total = kind == Kind::kL2 ? std::sqrt(total) : std::log(total);
  }
}

bool NeedsReals(Kind kind) {
  return kind == Kind::kL2 || kind == Kind::kLogSum || kind == Kind::kLogSumExp;
}

std::optional<cpu::Reduction> VectorReduction(Kind kind) {
  if (kind == Kind::kSum || kind == Kind::kMean || kind == Kind::kLogSum)
    return cpu::Reduction::kSum;
  if (kind == Kind::kL2 || kind == Kind::kSumSquare) return cpu::Reduction::kSumOfSquares;
  if (kind == Kind::kMax) return cpu::Reduction::kMax;
  if (kind == Kind::kMin) return cpu::Reduction::kMin;
  return std::nullopt;
}

struct Reducer {
  Kind kind;
  DataType type;
  cpu::StridedLoop loop;
  size_t results;
  int64_t terms;

  void RunFloats(cpu::Reduction reduction, const RunArgs& run) const {
    const std::span totals(run.output<float>(), results);
    std::ranges::fill(totals, Start<float>(kind, type));
    cpu::ReduceFloats(reduction, loop, run.input<float>(0), totals.data());
    Finish(kind, terms, totals);
  }

  template <typename Wide>
  void RunWide(const RunArgs& run) const {
    const std::span totals(static_cast<Wide*>(run.scratch), results);
    std::ranges::fill(totals, Start<Wide>(kind, type));
    loop.ForEach([&](const cpu::StridedLoop::Block& block) {
      std::array<Wide, cpu::kWideChunk> values;
      const int64_t count = block.rows * block.columns;
      for (int64_t i = 0, row = 0, column = 0; i < count; ++i) {
        if (i % cpu::kWideChunk == 0) {
          cpu::Cast(type, run.input(0) + (block.dense + i) * ElementSize(type), TypeOf<Wide>(),
                    values.data(), std::min(cpu::kWideChunk, count - i));
        }
        Wide& total = totals[block.Offset(0, row, column)];
        total = Accumulate(kind, total, values[i % cpu::kWideChunk]);
        if (++column < block.columns) continue;
        column = 0;
        ++row;
      }
    });
    Finish(kind, terms, totals);
    cpu::Cast(TypeOf<Wide>(), totals.data(), type, run.output(), std::ssize(totals));
  }
};

// The axes became an input in opset 18, or in `since`.
absl::Status EmitReduce(Lowering& lowering, Kind kind, int since = 18) {
  const auto op =
      std::make_shared<ReduceOp>(kind, lowering.attributes.Flag("noop_with_empty_axes"));
  const ValueId axes = IntsInput(lowering, 1, "axes", since);
  if (lowering.attributes.Flag("keepdims", true))
    return lowering.Emit(op, {lowering.input(0), axes});

  const auto drop_axes = [op](const Operands& inputs) -> absl::StatusOr<Shape> {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int> reduced, op->Axes(inputs));
    Shape shape = inputs[0].shape;
    for (size_t i = reduced.size(); i-- > 0;) shape.erase(shape.begin() + reduced[i]);
    return shape;
  };
  return lowering.Emit(MakeViewOp("DropAxes", drop_axes),
                       {lowering.Add(op, {lowering.input(0), axes}), axes});
}

}  // namespace

absl::StatusOr<std::vector<int>> ReduceOp::Axes(const Operands& inputs) const {
  ABSL_ASSIGN_OR_RETURN(Shape stated, ReadInts(inputs[1], "axes"));
  if (stated.empty() && !noop_without_axes_) stated = IdentityPermutation(inputs[0].rank());
  ABSL_ASSIGN_OR_RETURN(std::vector<int> axes, NormalizeAxes(stated, inputs[0].rank()));
  std::ranges::sort(axes);
  return axes;
}

std::string_view ReduceOp::name() const {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
       "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"});
  return kNames[static_cast<size_t>(kind_)];
}

OpTraits ReduceOp::traits() const {
  return {.constant_inputs = Inputs(1),
          .layout = Layout::kAny,
          .selects_elements = kind_ == Kind::kMax};
}

absl::StatusOr<TensorInfos> ReduceOp::Infer(const Operands& inputs) const {
  TensorInfo output = inputs[0];
  if (output.type == DataType::kBool && kind_ != Kind::kMax && kind_ != Kind::kMin) {
    return Invalid("does not take an input of type bool");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> axes, Axes(inputs));
  for (const int axis : axes) output.shape[axis] = 1;
  return TensorInfos{std::move(output)};
}

absl::StatusOr<Kernel> ReduceOp::Compile(const CompileArgs& args) const {
  const TensorInfo& output = args.outputs[0];
  const Reducer reducer{
      kind_, output.type, cpu::StridedLoop::Broadcasting(args.inputs[0].shape, {output.shape}),
      static_cast<size_t>(output.count()), args.inputs[0].count() / output.count()};
  if (const auto reduction = VectorReduction(kind_);
      reduction && output.type == DataType::kFloat32) {
    return InfallibleKernel([=](const RunArgs& run) { reducer.RunFloats(*reduction, run); },
                            "vector loop");
  }
  const DataType working = NeedsReals(kind_) ? DataType::kFloat64 : output.type;
  Kernel kernel = InfallibleKernel([=](const RunArgs& run) {
    cpu::VisitWideType(working, [&]<typename Wide>(Wide) { reducer.RunWide<Wide>(run); });
  });
  kernel.scratch_bytes = reducer.results * sizeof(double);
  return kernel;
}

absl::Status LowerReduceL1(Lowering& lowering) { return EmitReduce(lowering, Kind::kL1); }
absl::Status LowerReduceL2(Lowering& lowering) { return EmitReduce(lowering, Kind::kL2); }
absl::Status LowerReduceLogSum(Lowering& lowering) { return EmitReduce(lowering, Kind::kLogSum); }
absl::Status LowerReduceLogSumExp(Lowering& lowering) {
  return EmitReduce(lowering, Kind::kLogSumExp);
}
absl::Status LowerReduceMax(Lowering& lowering) { return EmitReduce(lowering, Kind::kMax); }
absl::Status LowerReduceMean(Lowering& lowering) { return EmitReduce(lowering, Kind::kMean); }
absl::Status LowerReduceMin(Lowering& lowering) { return EmitReduce(lowering, Kind::kMin); }
absl::Status LowerReduceProd(Lowering& lowering) { return EmitReduce(lowering, Kind::kProd); }
absl::Status LowerReduceSum(Lowering& lowering) { return EmitReduce(lowering, Kind::kSum, 13); }
absl::Status LowerReduceSumSquare(Lowering& lowering) {
  return EmitReduce(lowering, Kind::kSumSquare);
}

}  // namespace octavo
