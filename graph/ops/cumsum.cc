// ONNX's CumSum.

#include <algorithm>
#include <functional>
#include <memory>

#include "graph/ops/operands.h"
#include "graph/ops/wrapping.h"

namespace octavo {
namespace {

struct Scan {
  bool exclusive;
  bool reverse;

  template <typename T>
  void Run(const AxisSplit& split, const T* input, T* output) const {
    const int64_t step = reverse ? -split.inner : split.inner;
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      int64_t row = (outer * split.size + (reverse ? split.size - 1 : 0)) * split.inner;
      for (int64_t i = row; i < row + split.inner; ++i) output[i] = exclusive ? T{} : input[i];
      for (int64_t done = 1; done < split.size; ++done, row += step) {
        std::transform(output + row, output + row + split.inner,
                       input + row + (exclusive ? 0 : step), output + row + step,
                       Wrapping<std::plus<>>());
      }
    }
  }
};

class CumSumOp final : public Op {
 public:
  explicit CumSumOp(Scan scan) : scan_(scan) {}

  std::string_view name() const override { return "CumSum"; }
  OpTraits traits() const override {
    return {.constant_inputs = Inputs(1), .layout = Layout::kAny};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[0].type == DataType::kBool) return Invalid("does not take an input of type bool");
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadInt(inputs[1], "axis"));
    ABSL_RETURN_IF_ERROR(NormalizeAxis(axis, inputs[0].rank()).status());
    return TensorInfos{inputs[0]};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ReadInt(args.inputs[1], "axis"));
    const AxisSplit split(args.inputs[0].shape, StoredAxisOf(args, axis));
    return InfallibleKernel([split, scan = scan_, type = args.inputs[0].type](const RunArgs& run) {
      VisitType(type, [&]<typename T>(T) { scan.Run(split, run.input<T>(0), run.output<T>()); });
    });
  }

 private:
  Scan scan_;
};

}  // namespace

absl::Status LowerCumSum(Lowering& lowering) {
  return lowering.Emit(std::make_shared<CumSumOp>(
      Scan{lowering.attributes.Flag("exclusive"), lowering.attributes.Flag("reverse")}));
}

}  // namespace octavo
