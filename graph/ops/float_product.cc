#include "graph/ops/float_product.h"

#include <cmath>
#include <numbers>

#include "graph/ops/float_checks.h"
#include "graph/weight_cache.h"
#include "kernels/aligned_buffer.h"

namespace octavo {
namespace {

using onednn::FloatProduct;

struct PackedFloats {
  Tensor source;
  FloatProduct product;

  bool operator==(const PackedFloats& other) const {
    return product.packing() == other.product.packing() && source == other.source;
  }

  absl::StatusOr<AlignedBuffer> Make() const {
    AlignedBuffer buffer(product.packed_bytes());
    ABSL_RETURN_IF_ERROR(product.Pack(source.data<float>(), buffer.data()));
    return buffer;
  }
};

// oneDNN leaves its output untouched if an operand is empty.
Kernel EmptySumKernel(const CompileArgs& args, const FloatEpilogue& epilogue) {
  return {.run = [epilogue, count = args.outputs[0].count(),
                  channels = args.inputs[kFloatBias].count()](const RunArgs& run) {
    const auto* bias = run.input<float>(kFloatBias);
    const auto* residual = run.input<float>(kFloatResidual);
    for (int64_t i = 0; i < count; ++i) {
      float value = bias != nullptr ? bias[i % channels] : 0;
      if (epilogue.gelu) value *= std::erfc(-value / std::numbers::sqrt2_v<float>) / 2;
      run.output<float>()[i] = epilogue.clamp.Apply(residual ? value + residual[i] : value);
    }
    return absl::OkStatus();
  }};
}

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

absl::StatusOr<Kernel> CompileFloatProduct(
    const CompileArgs& args, const FloatEpilogue& epilogue,
    absl::FunctionRef<absl::StatusOr<FloatProduct>(const FloatProduct::Options&)> create) {
  if (args.inputs[0].count() == 0 || args.inputs[1].count() == 0) {
    return EmptySumKernel(args, epilogue);
  }
  const Tensor* constant = args.inputs[1].constant;
  ABSL_ASSIGN_OR_RETURN(const FloatProduct product,
                        create({.epilogue = epilogue,
                                .has_bias = args.inputs[kFloatBias].present,
                                .has_residual = args.inputs[kFloatResidual].present,
                                .constant_weights = constant != nullptr}));

  std::shared_ptr<const AlignedBuffer> packed;
  if (constant != nullptr && product.packed_bytes() > 0) {
    ABSL_ASSIGN_OR_RETURN(packed, args.weights->Get(PackedFloats{*constant, product}));
  }
  // Weights that come with the request are packed at the front of the scratch memory.
  const size_t front = packed ? 0 : RoundUp(product.packed_bytes(), kAlignment);
  return Kernel{.run = [product, packed, front](const RunArgs& run) -> absl::Status {
                  const void* weights = packed ? packed->data() : run.input(1);
                  if (front > 0) {
                    ABSL_RETURN_IF_ERROR(product.Pack(run.input<float>(1), run.scratch));
                    weights = run.scratch;
                  }
                  return product.Run({.input = run.input<float>(0),
                                      .weights = weights,
                                      .bias = run.input<float>(kFloatBias),
                                      .residual = run.input<float>(kFloatResidual),
                                      .output = run.output<float>(),
                                      .scratch = static_cast<std::byte*>(run.scratch) + front});
                },
                .scratch_bytes = front + product.scratch_bytes(),
                .implementation = product.implementation()};
}

}  // namespace octavo
