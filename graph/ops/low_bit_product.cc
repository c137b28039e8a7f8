#include "graph/ops/low_bit_product.h"

#include <memory>

#include "graph/ops/float_product.h"
#include "graph/ops/operands.h"
#include "kernels/parallel.h"

namespace octavo {

OpPtr LowBitProductOp::WithEpilogue(const FloatEpilogue& epilogue) const {
  auto op = std::make_shared<LowBitProductOp>(*this);
  op->product_.epilogue = epilogue;
  return op;
}

absl::StatusOr<TensorInfos> LowBitProductOp::Infer(const Operands& inputs) const {
  const low_bit::Format& format = product_.format;
  Shape shape = inputs[0].shape;
  if (shape.empty() || shape.back() != format.depth) {
    return Invalid("the input ", FormatShape(shape), " must have ", format.depth,
                   " elements on its last axis, for weights [", format.depth, ",", format.columns,
                   "]");
  }
  shape.back() = format.columns;
  Operands floats = inputs;
  floats.data()[1].type = DataType::kFloat32;
  return InferFloatProduct(floats, std::move(shape), format.columns);
}

absl::StatusOr<Kernel> LowBitProductOp::Compile(const CompileArgs& args) const {
  low_bit::Product product = product_;
  product.rows = args.inputs[0].count() / product.format.depth;
  product.threads = KernelThreads();
  const bool in_int8 = product.arithmetic == low_bit::Arithmetic::kInt8;
  Kernel kernel = InfallibleKernel(
      [product](const RunArgs& run) {
        low_bit::Multiply(product, {.input = run.input<float>(0),
                                    .weights = run.input<uint32_t>(1),
                                    .bias = run.input<float>(kFloatBias),
                                    .residual = run.input<float>(kFloatResidual),
                                    .output = run.output<float>(),
                                    .scratch = run.scratch,
                                    .stop = run.stop});
      },
      absl::StrCat(product.format.bits, "-bit weights, ", in_int8 ? "int8" : "float", " tiles"));
  kernel.scratch_bytes = low_bit::ScratchBytes(product);
  if (in_int8) kernel.exactness = "4 bits at a time";
  return kernel;
}

}  // namespace octavo
