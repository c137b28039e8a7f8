// Trilu and OneHot, which exports use to build masks and positions.

#include <algorithm>
#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/cast.h"
#include "kernels/cpu/copy.h"

namespace octavo {
namespace {

template <typename T>
T ElementAs(DataType type, const std::byte* data, int64_t position) {
  T value;
  cpu::Cast(type, data + position * ElementSize(type), TypeOf<T>(), &value, 1);
  return value;
}

class TriluOp final : public Op {
 public:
  explicit TriluOp(bool upper) : upper_(upper) {}

  std::string_view name() const override { return "Trilu"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[0].rank() < 2)
      return Invalid("the input has rank ", inputs[0].rank(), " but needs 2 or more");
    if (inputs[1].present && (inputs[1].type != DataType::kInt64 || inputs[1].count() != 1)) {
      return Invalid("'k' is ", FormatInfo(inputs[1]), " but must be one int64");
    }
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Operand& data = args.inputs[0];
    const AxisSplit split(data.shape, static_cast<int>(data.rank()) - 2);
    return InfallibleKernel([split, upper = upper_, size = ElementBytes(data)](const RunArgs& run) {
      const int64_t k = run.input(1) == nullptr
                            ? 0
                            : std::clamp(*run.input<int64_t>(1), -kMaxElements, kMaxElements);
      const int64_t row_bytes = split.inner * size;
      std::fill_n(run.output(), split.outer * split.size * row_bytes, std::byte{0});
      for (int64_t row = 0; row < split.outer * split.size; ++row) {
        const int64_t diagonal = row % split.size + k;
        const int64_t edge =
            std::clamp<int64_t>(upper ? diagonal : diagonal + 1, 0, split.inner) * size;
        const int64_t begin = row * row_bytes + (upper ? edge : 0);
        cpu::CopyBytes(run.input(0) + begin, run.output() + begin, upper ? row_bytes - edge : edge);
      }
    });
  }

 private:
  bool upper_;
};

class OneHotOp final : public Op {
 public:
  // Before opset 11 a negative index is out of range, and does not count from the end.
  OneHotOp(int64_t axis, bool wraps) : axis_(axis), wraps_(wraps) {}

  std::string_view name() const override { return "OneHot"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(1)}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[1].count() != 1 || inputs[2].count() != 2) {
      return Invalid("'depth' must have one element and 'values' two, not ", inputs[1].count(),
                     " and ", inputs[2].count());
    }
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, inputs[0].rank() + 1));
    Shape shape = inputs[0].shape;
    shape.insert(shape.begin() + axis,
                 ElementAs<int64_t>(inputs[1].type, inputs[1].constant->data(), 0));
    return TensorInfos{{inputs[2].type, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const TensorInfo& output = args.outputs[0];
    const AxisSplit split(output.shape, *NormalizeAxis(axis_, output.rank()));
    return InfallibleKernel([split, wraps = wraps_, type = args.inputs[0].type,
                             size = ElementBytes(output)](const RunArgs& run) {
      cpu::Fill(run.input(2), size, run.output(), split.outer * split.size * split.inner);
      for (int64_t i = 0; i < split.outer * split.inner; ++i) {
        auto index = ElementAs<int64_t>(type, run.input(0), i);
        if (index < 0 && wraps) index += split.size;
        if (index < 0 || index >= split.size) continue;
        const int64_t hot = (i / split.inner * split.size + index) * split.inner + i % split.inner;
        cpu::CopyBytes(run.input(2) + size, run.output() + hot * size, size);
      }
    });
  }

 private:
  int64_t axis_;
  bool wraps_;
};

}  // namespace

absl::Status LowerTrilu(Lowering& lowering) {
  return lowering.Emit(std::make_shared<TriluOp>(lowering.attributes.Flag("upper", true)));
}

absl::Status LowerOneHot(Lowering& lowering) {
  return lowering.Emit(
      std::make_shared<OneHotOp>(lowering.attributes.Int("axis", -1), lowering.opset() >= 11));
}

}  // namespace octavo
