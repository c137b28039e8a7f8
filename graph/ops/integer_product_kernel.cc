// Binds an IntegerProductOp's operands to kernels/product.

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graph/ops/integer_product.h"
#include "graph/ops/matmul_shape.h"
#include "graph/ops/operands.h"
#include "graph/weight_cache.h"
#include "kernels/cpu/transpose.h"
#include "kernels/product/integer_product.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;
using product::PackedWeights;
using product::SetUp;

// What weights that arrive with the request must serve to repay a kernel's set-up.
constexpr int64_t kPositionsToRepayPacking = 1024;
constexpr double kProductsToRepayCode = 1 << 30;
// Each matrix of a stack would get code of its own.
constexpr int64_t kMaxMatricesWithCode = 16;

// One convolution, or a stack of matrix products.
struct Geometry {
  ProductShape shape;
  // A convolution, or matrices that all meet the same weights, are a stack of one.
  MatMulShape stack;
  bool has_rows = true;
};

absl::StatusOr<Geometry> ResolveConvGeometry(const ConvAttributes& conv, const CompileArgs& args) {
  const Shape input = ToModelOrder(args, args.inputs[kInput].shape);
  const Shape weights = ConvWeightShape(conv, args.inputs[kWeights].shape);
  ABSL_ASSIGN_OR_RETURN(const Window window, ResolveConv(conv, input, weights));
  return Geometry{{input[0], window, conv.groups, weights[1], weights[0] / conv.groups},
                  {},
                  conv.weights_are_rows};
}

absl::StatusOr<Geometry> ResolveMatMulGeometry(const Operands& inputs) {
  const Shape& input = inputs[kInput].shape;
  const Shape& weights = inputs[kWeights].shape;
  const int64_t all_rows = ElementCount(std::span(input).first(input.size() - 1));
  ProductShape shape{.batch = all_rows,
                     .group_inputs = input.back(),
                     .group_outputs = weights.size() > 1 ? weights.back() : 1};
  const auto suits_all_rows = [&](const Operand& rows) {
    return rows.count() <= 1 || rows.count() == all_rows;
  };
  const bool is_one_matrix =
      weights.size() <= 2 || ElementCount(std::span(weights).first(weights.size() - 2)) == 1;
  if (is_one_matrix && suits_all_rows(inputs[kInputZeroPoint]) &&
      suits_all_rows(inputs[kInputScale])) {
    return Geometry{shape};
  }
  ABSL_ASSIGN_OR_RETURN(MatMulShape stack, ResolveMatMul(input, weights));
  shape.batch = stack.rows;
  return Geometry{shape, std::move(stack)};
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
  product::KernelChoice choice;

  bool operator==(const PackedStack&) const = default;

  static PackedStack For(const Geometry& geometry, Tensor weights, Tensor zero_points,
                         const product::KernelChoice& choice) {
    const ProductShape& shape = geometry.shape;
    PackedStack stack{std::move(weights),
                      std::move(zero_points),
                      shape.groups,
                      shape.group_inputs,
                      shape.group_outputs,
                      {},
                      geometry.has_rows,
                      ElementCount(geometry.stack.right_stack),
                      choice};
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
    return std::make_unique<PackedWeights>(
        shape, std::move(rows), std::vector<int32_t>(zeros.begin(), zeros.end()), choice);
  }

  absl::StatusOr<WeightStack> Make() const {
    WeightStack stack;
    for (int64_t i = 0; i < matrices; ++i) stack.push_back(Pack(i));
    return stack;
  }
};

bool HasConstantWeights(const Operands& inputs) {
  return inputs[kWeights].constant != nullptr &&
         (!inputs[kWeightZeroPoint].present || inputs[kWeightZeroPoint].constant != nullptr);
}

SetUp RepaidByOneUse(const ProductShape& shape) {
  if (shape.positions() < kPositionsToRepayPacking) return SetUp::kQuickPacking;
  const double products = 1.0 * shape.positions() * shape.depth() * shape.channels();
  return products < kProductsToRepayCode ? SetUp::kPacking : SetUp::kCodeGeneration;
}

// What a node's kernels share, whatever their sizes.
struct SharedProduct {
  Epilogue epilogue;
  const product::SumKernel* forced;
  // The rest is empty if the weights come with each request.
  std::shared_ptr<const WeightStack> weights;
  // What the first size got.
  const product::SumKernel* first_kernel = nullptr;
  product::Description first_description;

  static absl::StatusOr<std::shared_ptr<const SharedProduct>> Make(
      const Epilogue& epilogue, std::shared_ptr<const WeightStack> packed, const Geometry& geometry,
      const CompileArgs& args) {
    SharedProduct shared{epilogue, args.weights->forced_kernel(), std::move(packed)};
    if (shared.weights == nullptr && HasConstantWeights(args.inputs)) {
      const Operand& zero_points = args.inputs[kWeightZeroPoint];
      const bool are_few = ElementCount(geometry.stack.right_stack) <= kMaxMatricesWithCode;
      ABSL_ASSIGN_OR_RETURN(
          shared.weights,
          args.weights->Get(PackedStack::For(
              geometry, *args.inputs[kWeights].constant,
              zero_points.present ? *zero_points.constant : Tensor(),
              {shared.forced, are_few ? SetUp::kCodeGeneration : SetUp::kPacking})));
    }
    if (shared.weights != nullptr) {
      for (const auto& matrix : *shared.weights) {
        ABSL_ASSIGN_OR_RETURN(shared.first_description, product::Prepare(*matrix, geometry.shape));
      }
      ABSL_ASSIGN_OR_RETURN(shared.first_kernel,
                            product::ChooseKernel(*shared.weights->back(), geometry.shape));
    }
    return std::make_shared<const SharedProduct>(std::move(shared));
  }
};

class ProductKernel final : public MergingKernel {
 public:
  ProductKernel(Geometry geometry, std::shared_ptr<const SharedProduct> shared,
                const Operands& inputs)
      : geometry_(std::move(geometry)),
        shared_(std::move(shared)),
        residual_size_(inputs[kResidual].present ? ElementSize(shared_->epilogue.residual.type)
                                                 : 0),
        output_size_(ElementSize(shared_->epilogue.output.type)) {
    for (size_t i = 0; i < kInputCount; ++i) slots_[i] = {inputs[i].type, inputs[i].count()};
  }

  // Also packs constant weights for this size's kernel, if no earlier size has.
  absl::StatusOr<product::Description> Choose() const {
    if (shared_->weights == nullptr) {
      return product::DescribeLikelyKernel(geometry_.shape, ChoiceForOneUse());
    }
    const PackedWeights& weights = *shared_->weights->back();
    ABSL_ASSIGN_OR_RETURN(const product::SumKernel* kernel,
                          product::ChooseKernel(weights, geometry_.shape));
    return kernel == shared_->first_kernel ? shared_->first_description
                                           : product::Describe(*kernel, weights.rows());
  }

  // All but the weights may differ between requests.
  bool MergesRequests() const {
    return shared_->weights != nullptr && geometry_.stack.stack.empty();
  }

  const void* key() const override { return shared_->weights.get(); }

  absl::Status RunTogether(std::span<const Part> parts) const override {
    absl::InlinedVector<product::Part, 32> products;
    for (const Part& part : parts) {
      products.push_back(static_cast<const ProductKernel*>(part.kernel)->Bind(part.args, 0));
    }
    return product::Run(*shared_->weights->front(), products, *parts.front().args.workspace);
  }

  absl::Status Run(const RunArgs& run) const {
    const int64_t count = ElementCount(geometry_.stack.stack);
    return run.workspace->ParallelFor(count, 1, [&](int64_t begin, int64_t end) -> absl::Status {
      for (int64_t i = begin; i < end; ++i) ABSL_RETURN_IF_ERROR(RunOne(run, i));
      return absl::OkStatus();
    });
  }

 private:
  struct Slot {
    DataType type;
    // 0 if omitted.
    int64_t count;
  };

  product::KernelChoice ChoiceForOneUse() const {
    return {shared_->forced, RepaidByOneUse(geometry_.shape)};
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

  // Product number `index` of the stack.
  product::Part Bind(const RunArgs& run, int64_t index) const {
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
        .output = run.output() + first * output_size_,
        .stop = run.stop};
    return {&shape, &shared_->epilogue, operands};
  }

  absl::Status RunOne(const RunArgs& run, int64_t index) const {
    const product::Part part = Bind(run, index);
    const int64_t right = geometry_.stack.MatrixIndex(geometry_.stack.right_stack, index);
    if (shared_->weights != nullptr) {
      return product::Run(*(*shared_->weights)[right], {&part, 1}, *run.workspace);
    }
    const PackedStack stack = PackedStack::For(geometry_, Flat(run, kWeights),
                                               Flat(run, kWeightZeroPoint), ChoiceForOneUse());
    return product::Run(*stack.Pack(right), {&part, 1}, *run.workspace);
  }

  Geometry geometry_;
  std::shared_ptr<const SharedProduct> shared_;
  size_t residual_size_;
  size_t output_size_;
  std::array<Slot, kInputCount> slots_;
};

}  // namespace

absl::StatusOr<Kernel> IntegerProductOp::Compile(const CompileArgs& args) const {
  ABSL_ASSIGN_OR_RETURN(Geometry geometry, conv_ ? ResolveConvGeometry(*conv_, args)
                                                 : ResolveMatMulGeometry(args.inputs));
  const auto make_shared_part = [&] {
    return SharedProduct::Make(epilogue_, packed_, geometry, args);
  };
  ABSL_ASSIGN_OR_RETURN(auto shared, args.Once<SharedProduct>(make_shared_part));
  const auto kernel =
      std::make_shared<ProductKernel>(std::move(geometry), std::move(shared), args.inputs);
  ABSL_ASSIGN_OR_RETURN(product::Description description, kernel->Choose());
  return Kernel{.run = [kernel](const RunArgs& run) { return kernel->Run(run); },
                .implementation = std::move(description.implementation),
                .exactness = std::move(description.exactness),
                .merging = kernel->MergesRequests() ? kernel : nullptr};
}

}  // namespace octavo
