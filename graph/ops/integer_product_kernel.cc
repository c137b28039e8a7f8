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

struct PackedStack {
  Tensor source;
  Tensor zero_points;
  int64_t groups;
  int64_t group_inputs;
  int64_t group_outputs;
  // Along each axis: the kernel's size, stride and dilation.
  std::array<std::array<int64_t, 3>, 3> window;
  bool has_rows;
  int64_t matrices;

  bool operator==(const PackedStack&) const = default;

  static PackedStack For(const Geometry& geometry, Tensor weights, Tensor zero_points) {
    const ProductShape& shape = geometry.shape;
    PackedStack stack{std::move(weights),  std::move(zero_points),
                      shape.groups,        shape.group_inputs,
                      shape.group_outputs, {},
                      geometry.has_rows,   ElementCount(geometry.stack.right_stack)};
    for (size_t i = 0; i < 3; ++i) {
      const WindowAxis& axis = shape.window.axes[i];
      stack.window[i] = {axis.kernel, axis.stride, axis.dilation};
    }
    return stack;
  }

  std::unique_ptr<const PackedWeights> Pack(int64_t matrix) const {
    ProductShape shape{
        .groups = groups, .group_inputs = group_inputs, .group_outputs = group_outputs};
    for (size_t i = 0; i < 3; ++i) {
      WindowAxis& axis = shape.window.axes[i];
      std::tie(axis.kernel, axis.stride, axis.dilation) = std::tuple_cat(window[i]);
    }
    const TensorInfo info{source.type(), {shape.depth(), shape.channels()}};
    Tensor rows = Tensor::View(info, source.data() + matrix * info.count());
    if (!has_rows) {
      rows = Tensor::Allocate(info);
      cpu::Transpose(source.data(), Shape{shape.channels(), group_inputs, shape.window.taps()},
                     Permutation{2, 1, 0}, 1, rows.mutable_data());
    }
    const int64_t count = std::min(zero_points.count(), shape.channels());
    const int64_t first = zero_points.count() > count ? matrix * count : 0;
    const std::vector<int64_t> zeros =
        Tensor::View({zero_points.type(), {count}},
                     zero_points.data() + first * ElementSize(zero_points.type()))
            .ToInts();
    return std::make_unique<PackedWeights>(shape, std::move(rows),
                                           std::vector<int32_t>(zeros.begin(), zeros.end()));
  }

  absl::StatusOr<WeightStack> Make() const {
    WeightStack stack;
    for (int64_t i = 0; i < matrices; ++i) stack.push_back(Pack(i));
    return stack;
  }
};

class ProductKernel final : public MergingKernel {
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
    ABSL_ASSIGN_OR_RETURN(weights_, cache.Get(PackedStack::For(geometry_, weights, zero_points)));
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

  const void* key() const override { return weights_.get(); }

  absl::Status RunTogether(std::span<const Part> parts) const override {
    for (const Part& part : parts) {
      ABSL_RETURN_IF_ERROR(static_cast<const ProductKernel*>(part.kernel)->Run(part.args));
    }
    return absl::OkStatus();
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

  Tensor Flat(const RunArgs& run, int input) const {
    return Tensor::View({slots_[input].type, {slots_[input].count}}, run.input(input));
  }

  // The values of a parameter for one matrix, which has `size` rows or columns.
  template <typename T>
  std::span<const T> Parameter(const RunArgs& run, int input, int64_t matrix, int64_t size) const {
    const Slot& slot = slots_[input];
    const int64_t count = std::min(slot.count, size);
    return std::span(run.input<T>(input) + (slot.count > size ? matrix * size : 0), count);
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
    if (weights_ != nullptr) return product_.Run(*(*weights_)[right], operands);
    return product_.Run(
        *PackedStack::For(geometry_, Flat(run, kWeights), Flat(run, kWeightZeroPoint)).Pack(right),
        operands);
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
                .merging = kernel->MergesRequests() ? kernel : nullptr};
}

}  // namespace octavo
