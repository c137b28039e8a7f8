// ONNX's DynamicQuantizeLinear. Like any kernel it sees one request, so the range is that
// request's.

#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/quantize.h"

namespace octavo {
namespace {

// The scale and zero point have the data's rank here, which lets its axes be stored in any order.
class DynamicQuantizeOp final : public Op {
 public:
  std::string_view name() const override { return "DynamicQuantizeLinear"; }
  OpTraits traits() const override { return {.layout = Layout::kAny}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[0].type != DataType::kFloat32) {
      return Invalid("the data is ", inputs[0].type, ", not float32");
    }
    const Shape ones(inputs[0].rank(), 1);
    return TensorInfos{
        {DataType::kUint8, inputs[0].shape}, {DataType::kFloat32, ones}, {DataType::kUint8, ones}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel(
        [count = args.inputs[0].count()](const RunArgs& run) {
          const Quantization format = cpu::ChooseQuantization(run.input<float>(0), count);
          cpu::Quantize(run.input<float>(0), count, format, run.output(0));
          *run.output<float>(1) = format.scale;
          *run.output<uint8_t>(2) = static_cast<uint8_t>(format.zero_point);
        },
        "vector");
  }
};

}  // namespace

absl::Status LowerDynamicQuantizeLinear(Lowering& lowering) {
  lowering.results = lowering.graph.AddNode(std::make_shared<DynamicQuantizeOp>(),
                                            lowering.call.inputs, lowering.call.source, 3);
  const ValueId scalar = lowering.graph.AddConstant(Tensor::Vector<int64_t>({}));
  for (const int parameter : {1, 2}) {
    ABSL_ASSIGN_OR_RETURN(lowering.results[parameter],
                          lowering.Add("Reshape", {lowering.results[parameter], scalar}));
  }
  return absl::OkStatus();
}

}  // namespace octavo
