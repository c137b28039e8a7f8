#include "graph/ops/float_product.h"

#include <utility>

#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "graph/weight_cache.h"
#include "kernels/aligned_buffer.h"

namespace octavo {
namespace {

struct PackedFloats : cpu::FloatPanels {
  AlignedBuffer buffer;
};

struct FloatPacking {
  Tensor source;
  cpu::FloatWeightLayout layout;

  bool operator==(const FloatPacking&) const = default;

  absl::StatusOr<PackedFloats> Make() const {
    AlignedBuffer buffer(cpu::PackedCount(layout) * sizeof(float));
    StopPacer never_stops(nullptr);
    const cpu::FloatPanels panels =
        cpu::PackFloatWeights(layout, source.data<float>(), buffer.data<float>(), never_stops);
    return PackedFloats{panels, std::move(buffer)};
  }
};

}  // namespace

absl::StatusOr<TensorInfos> InferFloatProduct(const Operands& inputs, Shape output,
                                              int64_t channels) {
  ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
  ABSL_RETURN_IF_ERROR(CheckVector("the bias", inputs[kFloatBias], channels));
  if (const Operand& residual = inputs[kFloatResidual];
      residual.present && residual.shape != output) {
    return Invalid("the residual ", FormatShape(residual.shape), " must have the output's shape ",
                   FormatShape(output));
  }
  return TensorInfos{{DataType::kFloat32, std::move(output)}};
}

absl::StatusOr<std::shared_ptr<const cpu::FloatPanels>> PackConstantWeights(
    const CompileArgs& args, const cpu::FloatWeightLayout& layout) {
  const Tensor* constant = args.inputs[1].constant;
  if (constant == nullptr) return nullptr;
  return args.Once<PackedFloats>(
      [&] { return args.weights->Get(FloatPacking{*constant, layout}); });
}

absl::StatusOr<Kernel> CompileFloatConv(const CompileArgs& args,
                                        const cpu::FloatProductShape& shape,
                                        const FloatEpilogue& epilogue) {
  const cpu::FloatWeightLayout layout = cpu::ConvWeightLayout(shape);
  ABSL_ASSIGN_OR_RETURN(auto packed, PackConstantWeights(args, layout));
  // Weights that come with the request are packed at the front of the scratch memory.
  const int64_t front = packed ? 0 : cpu::PackedCount(layout);
  Kernel kernel = InfallibleKernel(
      [shape, epilogue, layout, front, packed = std::move(packed)](const RunArgs& run) {
        auto* scratch = static_cast<float*>(run.scratch);
        StopPacer pacer(run.stop);
        const cpu::FloatPanels weights =
            packed ? *packed : cpu::PackFloatWeights(layout, run.input<float>(1), scratch, pacer);
        if (pacer.stopped()) return;
        cpu::FloatProduct(shape, epilogue,
                          {.input = run.input<float>(0),
                           .weights = weights,
                           .bias = run.input<float>(kFloatBias),
                           .residual = run.input<float>(kFloatResidual),
                           .output = run.output<float>(),
                           .scratch = scratch + front,
                           .stop = run.stop});
      },
      shape.IsDepthwise() ? "float depthwise" : "float tiles");
  kernel.scratch_bytes = front * sizeof(float) + cpu::FloatProductScratchBytes(shape);
  return kernel;
}

}  // namespace octavo
