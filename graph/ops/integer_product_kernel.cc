// Binds an IntegerProductOp's operands to onednn::IntegerProduct.

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "graph/ops/integer_product.h"
#include "graph/ops/matmul_shape.h"
#include "graph/ops/operands.h"
#include "graph/weight_cache.h"
#include "kernels/cpu/transpose.h"
#include "kernels/onednn/integer_product.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;
using onednn::PackedWeights;
using WeightStack = std::vector<std::unique_ptr<const PackedWeights>>;

// Weights that arrive with the request must serve this many positions to repay oneDNN's packing.
constexpr int64_t kPositionsToRepayPacking = 1024;

// One convolution, or a stack of matrix products.
struct Geometry {
  ProductShape shape;
  // A convolution, or matrices that all meet the same weights, are a stack of one.
  MatMulShape stack;
  bool has_rows = true;
};

absl::StatusOr<Geometry> ResolveGeometry(const IntegerProductOp& op, const CompileArgs& args) {
  const Shape input = ToModelOrder(args, args.inputs[kInput].shape);
  Shape weights = args.inputs[kWeights].shape;
  if (op.conv()) {
    weights = ConvWeightShape(*op.conv(), weights);
    ABSL_ASSIGN_OR_RETURN(const Window window, ResolveConv(*op.conv(), input, weights));
    const int64_t groups = op.conv()->groups;
    return Geometry{{input[0], window, groups, weights[1], weights[0] / groups},
                    {},
                    op.conv()->weights_are_rows};
  }
  ABSL_ASSIGN_OR_RETURN(const MatMulShape stack, ResolveMatMul(input, weights));
  const ProductShape shape{
      .batch = stack.rows, .group_inputs = stack.depth, .group_outputs = stack.columns};
  const int64_t all_rows = ElementCount(stack.left_stack) * stack.rows;
  const auto suits_all_rows = [&](const Operand& rows) {
    return rows.count() <= 1 || rows.count() == all_rows;
  };
  if (ElementCount(stack.right_stack) > 1 || !suits_all_rows(args.inputs[kInputZeroPoint]) ||
      !suits_all_rows(args.inputs[kInputScale])) {
    return Geometry{shape, stack};
  }
  Geometry flat{shape};
  flat.shape.batch = all_rows;
  return flat;
}

class ProductKernel {
 public:
  ProductKernel(const Geometry& geometry, const Epilogue& epilogue, const Operands& inputs)
      : geometry_(geometry),
        residual_size_(inputs[kResidual].present ? ElementSize(epilogue.residual.type) : 0),
        output_size_(ElementSize(epilogue.output.type)),
        product_(
            geometry.shape, epilogue,
            HasConstantWeights(inputs) || geometry.shape.positions() >= kPositionsToRepayPacking
                ? onednn::SumMethod::kFastest
                : onednn::SumMethod::kInt16) {
    for (size_t i = 0; i < kInputCount; ++i) {
      slots_[i] = {inputs[i].type, inputs[i].count(),
                   inputs[i].present && inputs[i].constant == nullptr};
    }
  }

  // Packs constant weights, or finds them in `cache`.
  absl::StatusOr<onednn::SumDescription> Prepare(const Operands& inputs, WeightCache& cache) {
    if (!HasConstantWeights(inputs)) return product_.Prepare(nullptr);
    const Tensor& weights = *inputs[kWeights].constant;
    const Tensor zero_points =
        inputs[kWeightZeroPoint].present ? *inputs[kWeightZeroPoint].constant : Tensor();
    const auto make = [&] {
      auto stack = std::make_shared<WeightStack>();
      for (int64_t i = 0; i < ElementCount(geometry_.stack.right_stack); ++i) {
        stack->push_back(Pack(weights.data(), zero_points.data(), i));
      }
      return stack;
    };
    const ProductShape& shape = geometry_.shape;
    const std::string recipe =
        absl::StrCat("integer product ", geometry_.has_rows, " ", shape.groups, " ",
                     shape.window.axes[2].dilation, " ", shape.window.axes[2].stride);
    ABSL_ASSIGN_OR_RETURN(weights_, cache.Get<WeightStack>({weights, zero_points}, recipe, make));
    return product_.Prepare(weights_->front().get());
  }

  // Requests can be further batch entries if only their own data differs, and differs in all.
  bool MergesRequests() const {
    const auto is_shared = [&](int input) { return !slots_[input].varies; };
    const auto follows_entries = [&](int input) {
      return slots_[input].varies || slots_[input].count <= 1;
    };
    return geometry_.stack.stack.empty() && slots_[kInput].varies &&
           std::ranges::all_of(std::array{kWeights, kWeightZeroPoint, kIntegerBias, kScale, kBias},
                               is_shared) &&
           follows_entries(kInputZeroPoint) && follows_entries(kInputScale) &&
           (residual_size_ == 0 || slots_[kResidual].varies);
  }

  absl::Status Run(const RunArgs& run) const {
    const int64_t count = ElementCount(geometry_.stack.stack);
    if (count == 1) return RunOne(run, 0);
    std::vector<absl::Status> statuses(count);
    ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      try {
        for (int64_t i = begin; i < end; ++i) statuses[i] = RunOne(run, i);
      } catch (const std::bad_alloc&) {
        statuses[begin] = absl::ResourceExhaustedError("out of memory");
      }
    });
    const auto failed = std::ranges::find(statuses, false, &absl::Status::ok);
    return failed == statuses.end() ? absl::OkStatus() : *failed;
  }

 private:
  struct Slot {
    DataType type;
    // 0 if omitted.
    int64_t count;
    bool varies;
  };

  static bool HasConstantWeights(const Operands& inputs) {
    return inputs[kWeights].constant != nullptr &&
           (!inputs[kWeightZeroPoint].present || inputs[kWeightZeroPoint].constant != nullptr);
  }

  std::unique_ptr<const PackedWeights> Pack(const std::byte* weights, const std::byte* zero_points,
                                            int64_t matrix) const {
    const ProductShape& shape = geometry_.shape;
    const TensorInfo info{slots_[kWeights].type, {shape.depth(), shape.channels()}};
    Tensor rows = Tensor::View(info, weights + matrix * info.count());
    if (!geometry_.has_rows) {
      rows = Tensor::Allocate(info);
      cpu::Transpose(weights, Shape{shape.channels(), shape.group_inputs, shape.window.taps()},
                     Permutation{2, 1, 0}, 1, rows.mutable_data());
    }
    const Slot& slot = slots_[kWeightZeroPoint];
    const int64_t count = std::min(slot.count, shape.channels());
    if (slot.count > count) zero_points += matrix * count * ElementSize(slot.type);
    const std::vector<int64_t> zeros = Tensor::View({slot.type, {count}}, zero_points).ToInts();
    return std::make_unique<PackedWeights>(shape, std::move(rows),
                                           std::vector<int32_t>(zeros.begin(), zeros.end()));
  }

  // The values of a parameter for one matrix, which has `size` rows or columns.
  template <typename T>
  std::span<const T> Parameter(const RunArgs& run, int input, int64_t matrix, int64_t size) const {
    const Slot& slot = slots_[input];
    const int64_t count = std::min(slot.count, size);
    return std::span(run.input<T>(input) + (slot.count > size ? matrix * size : 0),
                     count * (slot.varies ? run.requests : 1));
  }

  absl::Status RunOne(const RunArgs& run, int64_t index) const {
    const ProductShape& shape = geometry_.shape;
    const int64_t left = geometry_.stack.MatrixIndex(geometry_.stack.left_stack, index);
    const int64_t right = geometry_.stack.MatrixIndex(geometry_.stack.right_stack, index);
    const int64_t first = index * shape.positions() * shape.channels();
    const ProductOperands operands{
        .input_type = slots_[kInput].type,
        .input = run.input(kInput) + left * shape.input_count(),
        .input_zero_points = Parameter<uint8_t>(run, kInputZeroPoint, left, shape.batch),
        .input_scales = Parameter<float>(run, kInputScale, left, shape.batch),
        .integer_bias = Parameter<int32_t>(run, kIntegerBias, right, shape.channels()),
        .scales = Parameter<float>(run, kScale, right, shape.channels()),
        .bias = Parameter<float>(run, kBias, right, shape.channels()),
        .residual = run.input(kResidual) + first * residual_size_,
        .output = run.output() + first * output_size_};
    if (weights_ != nullptr) return product_.Run(*(*weights_)[right], operands, run.requests);
    return product_.Run(*Pack(run.input(kWeights), run.input(kWeightZeroPoint), right), operands);
  }

  Geometry geometry_;
  size_t residual_size_;
  size_t output_size_;
  std::array<Slot, kInputCount> slots_;
  onednn::IntegerProduct product_;
  // Null if they come with each request.
  std::shared_ptr<const WeightStack> weights_;
};

}  // namespace

absl::StatusOr<Kernel> IntegerProductOp::Compile(const CompileArgs& args) const {
  ABSL_ASSIGN_OR_RETURN(const Geometry geometry, ResolveGeometry(*this, args));
  const auto kernel = std::make_shared<ProductKernel>(geometry, epilogue_, args.inputs);
  ABSL_ASSIGN_OR_RETURN(onednn::SumDescription description,
                        kernel->Prepare(args.inputs, *args.weights));
  return Kernel{.run = [kernel](const RunArgs& run) { return kernel->Run(run); },
                .implementation = std::move(description.implementation),
                .exactness = std::move(description.exactness),
                .merges_requests = kernel->MergesRequests()};
}

}  // namespace octavo
