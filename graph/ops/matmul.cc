#include "graph/ops/matmul.h"

#include <algorithm>
#include <utility>

#include "graph/ops/float_product.h"
#include "graph/ops/matmul_shape.h"
#include "graph/ops/registry.h"
#include "graph/ops/transpose.h"
#include "kernels/cpu/float_tile.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// A stack of products, which threads share matrix by matrix if there are enough.
class MatMulKernel {
 public:
  MatMulKernel(MatMulShape shape, const FloatEpilogue& epilogue,
               std::shared_ptr<const cpu::FloatPanels> packed)
      : shape_(std::move(shape)), epilogue_(epilogue), packed_(std::move(packed)) {
    matrices_ = ElementCount(shape_.stack);
    if (ElementCount(shape_.right_stack) == 1) {
      shape_.rows *= std::exchange(matrices_, 1);
      shape_.stack.clear();
    }
    const int64_t threads = KernelThreads();
    const bool is_even = matrices_ % threads == 0 || matrices_ > 4 * threads;
    if (is_even && matrices_ * Work() > kWorkPerThread * threads) slices_ = threads;
    // Packing takes a pass over the weights, which a tile or two would not win back.
    const bool in_place = shape_.rows <= 2 * cpu::kTileRows && shape_.columns % kPanel == 0;
    if (packed_ == nullptr && !in_place) slice_floats_ = cpu::PackedCount(Layout(shape_, 1));
  }

  static cpu::FloatWeightLayout Layout(const MatMulShape& shape, int64_t matrices) {
    return {.groups = matrices,
            .inputs = shape.depth,
            .outputs = shape.columns,
            .group_step = shape.depth * shape.columns,
            .input_step = shape.columns,
            .output_step = 1};
  }

  size_t scratch_bytes() const { return slices_ * slice_floats_ * sizeof(float); }

  absl::Status operator()(const RunArgs& run) const {
    ParallelFor(slices_, 1, [&](int64_t first, int64_t end) {
      Multiply(run, matrices_ * first / slices_, matrices_ * end / slices_,
               static_cast<float*>(run.scratch) + first * slice_floats_);
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kPanel = cpu::kPanelColumns;
  static constexpr int64_t kWorkPerThread = 1 << 15;

  // Of one matrix, in a StopPacer's units, and no more than matters to it.
  int64_t Work() const {
    constexpr int64_t kMost = StopPacer::kWorkPerPoll;
    const int64_t sums = CeilDiv(shape_.rows, cpu::kTileRows) * RoundUp(shape_.columns, kPanel);
    return std::min(std::min(sums, kMost) * std::min(shape_.depth + 8, kMost), kMost);
  }

  cpu::FloatPanels Weights(const RunArgs& run, int64_t index, float* scratch,
                           StopPacer& pacer) const {
    if (packed_ != nullptr) {
      return {packed_->values + index * packed_->group_step, packed_->row_step,
              packed_->panel_step};
    }
    const float* plain = run.input<float>(1) + index * shape_.depth * shape_.columns;
    if (slice_floats_ == 0) return {plain, shape_.columns, kPanel};
    return cpu::PackFloatWeights(Layout(shape_, 1), plain, scratch, pacer);
  }

  void Multiply(const RunArgs& run, int64_t first, int64_t end, float* scratch) const {
    const cpu::FloatProductShape product{shape_.rows, 1, shape_.depth, shape_.columns};
    const auto* residual = run.input<float>(kFloatResidual);
    StopPacer pacer(run.stop);
    for (int64_t i = first; i < end; ++i) {
      const cpu::FloatPanels weights =
          Weights(run, shape_.MatrixIndex(shape_.right_stack, i), scratch, pacer);
      if (!pacer.Allows(Work())) return;
      const int64_t input = shape_.MatrixIndex(shape_.left_stack, i) * shape_.rows * shape_.depth;
      const int64_t output = i * shape_.rows * shape_.columns;
      cpu::FloatProduct(product, epilogue_,
                        {.input = run.input<float>(0) + input,
                         .weights = weights,
                         .bias = run.input<float>(kFloatBias),
                         .residual = residual != nullptr ? residual + output : nullptr,
                         .output = run.output<float>() + output,
                         .stop = run.stop});
    }
  }

  MatMulShape shape_;
  FloatEpilogue epilogue_;
  std::shared_ptr<const cpu::FloatPanels> packed_;
  int64_t matrices_ = 1;
  int64_t slices_ = 1;
  // For packing a matrix that comes with the request.
  int64_t slice_floats_ = 0;
};

absl::StatusOr<ValueId> Scaled(Lowering& lowering, ValueId value, float factor) {
  if (factor == 1) return value;
  return lowering.Add("Mul", {value, lowering.graph.AddConstant(Tensor::Scalar(factor))});
}

}  // namespace

absl::StatusOr<TensorInfos> MatMulOp::Infer(const Operands& inputs) const {
  if (matrices_only_ && (inputs[0].rank() != 2 || inputs[1].rank() != 2)) {
    return Invalid("operands ", FormatShape(inputs[0].shape), " and ", FormatShape(inputs[1].shape),
                   " must have rank 2");
  }
  ABSL_ASSIGN_OR_RETURN(const MatMulShape shape, ResolveMatMul(inputs[0].shape, inputs[1].shape));
  return InferFloatProduct(inputs, shape.output, shape.columns);
}

absl::StatusOr<Kernel> MatMulOp::Compile(const CompileArgs& args) const {
  ABSL_ASSIGN_OR_RETURN(MatMulShape shape,
                        ResolveMatMul(args.inputs[0].shape, args.inputs[1].shape));
  const cpu::FloatWeightLayout layout =
      MatMulKernel::Layout(shape, ElementCount(shape.right_stack));
  ABSL_ASSIGN_OR_RETURN(auto packed, PackConstantWeights(args, layout));
  MatMulKernel kernel(std::move(shape), epilogue_, std::move(packed));
  const size_t scratch_bytes = kernel.scratch_bytes();
  return Kernel{
      .run = std::move(kernel), .scratch_bytes = scratch_bytes, .implementation = "float tiles"};
}

absl::Status LowerMatMul(Lowering& lowering) { return lowering.Emit(std::make_shared<MatMulOp>()); }

absl::Status LowerGemm(Lowering& lowering) {
  const auto operand = [&](size_t index, std::string_view transposed) {
    if (!lowering.attributes.Flag(transposed)) return lowering.input(index);
    return lowering.Add(std::make_shared<TransposeOp>(Permutation{1, 0}), {lowering.input(index)});
  };
  const float alpha = lowering.attributes.Float("alpha", 1);
  const float beta = lowering.attributes.Float("beta", 1);
  ValueId result = lowering.Add(std::make_shared<MatMulOp>(FloatEpilogue(), /*matrices_only=*/true),
                                {operand(0, "transA"), operand(1, "transB")});
  ABSL_ASSIGN_OR_RETURN(result, Scaled(lowering, result, alpha));
  if (lowering.input(2) != kOmitted && beta != 0) {
    ABSL_ASSIGN_OR_RETURN(const ValueId addend, Scaled(lowering, lowering.input(2), beta));
    ABSL_ASSIGN_OR_RETURN(result, lowering.Add("Add", {result, addend}));
  }
  return lowering.Return(result);
}

}  // namespace octavo
