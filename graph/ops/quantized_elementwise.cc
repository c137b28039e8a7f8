#include "graph/ops/quantized_elementwise.h"

#include <array>

#include "graph/ops/operands.h"

namespace octavo {

std::string_view QuantizedBinaryOp::name() const {
  constexpr std::array kNames = {"QuantizedAdd", "QuantizedSub", "QuantizedMul"};
  return kNames[static_cast<size_t>(binary_.kind)];
}

absl::StatusOr<TensorInfos> QuantizedBinaryOp::Infer(const Operands& inputs) const {
  ABSL_ASSIGN_OR_RETURN(Shape shape, Broadcast(inputs[0].shape, inputs[1].shape));
  return TensorInfos{{binary_.output.type, std::move(shape)}};
}

absl::StatusOr<Kernel> QuantizedBinaryOp::Compile(const CompileArgs& args) const {
  const cpu::BroadcastRuns runs(args.inputs[0].shape, args.inputs[1].shape, args.outputs[0].shape);
  return InfallibleKernel(
      [binary = binary_, runs](const RunArgs& run) {
        cpu::Combine(binary, runs, run.input<uint8_t>(0), run.input<uint8_t>(1),
                     run.output<uint8_t>());
      },
      "vector");
}

absl::StatusOr<TensorInfos> LookUpOp::Infer(const Operands& inputs) const {
  return TensorInfos{{output_type_, inputs[0].shape}};
}

absl::StatusOr<Kernel> LookUpOp::Compile(const CompileArgs& args) const {
  return InfallibleKernel(
      [table = table_, count = args.outputs[0].count()](const RunArgs& run) {
        cpu::LookUp(table, run.input<uint8_t>(0), count, run.output<uint8_t>());
      },
      "table of 256 bytes");
}

}  // namespace octavo
