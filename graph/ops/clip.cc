// ONNX's Clip.

#include <algorithm>
#include <limits>
#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/activation.h"

namespace octavo {
namespace {

template <typename T>
T BoundOr(const RunArgs& run, size_t index, T omitted) {
  return run.input<T>(index) == nullptr ? omitted : *run.input<T>(index);
}

template <typename T>
void ClipElements(const RunArgs& run, int64_t count) {
  const T* low = run.input<T>(1);
  const T* high = run.input<T>(2);
  std::transform(run.input<T>(0), run.input<T>(0) + count, run.output<T>(), [&](T x) {
    if (low != nullptr && x < *low) x = *low;
    return high != nullptr && x > *high ? *high : x;
  });
}

class ClipOp final : public Op {
 public:
  std::string_view name() const override { return "Clip"; }
  OpTraits traits() const override { return {.layout = Layout::kAny, .elementwise = true}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    for (const size_t index : {1, 2}) {
      const Operand& bound = inputs[index];
      if (!bound.present) continue;
      ABSL_RETURN_IF_ERROR(CheckSameType(inputs[0], bound));
      if (bound.count() != 1) {
        return Invalid("a bound has shape ", FormatShape(bound.shape), " but must be one value");
      }
    }
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const DataType type = args.inputs[0].type;
    const int64_t count = args.inputs[0].count();
    if (type != DataType::kFloat32) {
      return InfallibleKernel([=](const RunArgs& run) {
        VisitType(type, [&]<typename T>(T) { ClipElements<T>(run, count); });
      });
    }
    return InfallibleKernel(
        [=](const RunArgs& run) {
          constexpr float kInfinity = std::numeric_limits<float>::infinity();
          cpu::Activate(cpu::Activation::kClip, BoundOr(run, 1, -kInfinity),
                        BoundOr(run, 2, kInfinity), run.input<float>(0), run.output<float>(),
                        count);
        },
        "vector loop");
  }
};

}  // namespace

absl::Status LowerClip(Lowering& lowering) {
  std::vector<ValueId> inputs = {lowering.input(0), lowering.input(1), lowering.input(2)};
  if (lowering.opset() < 11) {
    for (const size_t index : {1, 2}) {
      if (const auto bound = lowering.attributes.Find<float>(index == 1 ? "min" : "max")) {
        inputs[index] = lowering.graph.AddConstant(Tensor::Scalar(*bound));
      }
    }
  }
  return lowering.Emit(std::make_shared<ClipOp>(), std::move(inputs));
}

}  // namespace octavo
