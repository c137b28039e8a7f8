#include "graph/ops/wide_product.h"

#include <memory>
#include <utility>
#include <vector>

#include "graph/ops/integer_product.h"
#include "graph/ops/operands.h"
#include "graph/weight_cache.h"
#include "kernels/cpu/transpose.h"
#include "kernels/product/wide_product.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;

struct WidePanels {
  Tensor source;
  Tensor zero_points;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
  bool has_rows;

  bool operator==(const WidePanels&) const = default;

  absl::StatusOr<product::WideWeights> Make() const {
    Tensor rows = source;
    if (!has_rows) {
      rows = Tensor::Allocate(source.info());
      cpu::Transpose(source.data(), Shape{outputs, inputs, taps}, Permutation{2, 1, 0}, 1,
                     rows.mutable_data());
    }
    const std::vector<int64_t> zeros = zero_points.ToInts();
    return product::PackWide(
        {.group_inputs = taps * inputs, .group_outputs = outputs},
        {rows.type(), rows.data(), std::vector<int32_t>(zeros.begin(), zeros.end())});
  }
};

class WideProductOp final : public Op {
 public:
  explicit WideProductOp(std::optional<ConvAttributes> conv)
      : narrow_(std::move(conv), Epilogue{.output = {.type = DataType::kFloat32}}) {}

  std::string_view name() const override { return narrow_.conv() ? "WideConv" : "WideMatMul"; }
  OpTraits traits() const override { return narrow_.traits(); }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    Operands as_bytes = inputs;
    as_bytes.at(kInput).type = as_bytes.at(kInputZeroPoint).type = DataType::kUint8;
    return narrow_.Infer(as_bytes);
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const ProductShape shape, Resolve(args));
    const Operands& inputs = args.inputs;
    const auto pack = [&] {
      const Operand& zero_points = inputs[kWeightZeroPoint];
      return args.weights->Get(WidePanels{*inputs[kWeights].constant,
                                          zero_points.present ? *zero_points.constant : Tensor(),
                                          shape.window.taps(), shape.group_inputs, shape.channels(),
                                          !narrow_.conv() || narrow_.conv()->weights_are_rows});
    };
    ABSL_ASSIGN_OR_RETURN(auto weights, args.Once<product::WideWeights>(pack));
    const auto multiply = [shape, weights, type = inputs[kInput].type,
                           scales = inputs[kScale].count(),
                           biases = inputs[kBias].count()](const RunArgs& run) {
      int32_t zero_point = 0;
      if (run.input(kInputZeroPoint) != nullptr) {
        zero_point = type == DataType::kUint16 ? *run.input<uint16_t>(kInputZeroPoint)
                                               : *run.input<int16_t>(kInputZeroPoint);
      }
      return product::RunWide(shape, *weights,
                              {.input_type = type,
                               .input = run.input(kInput),
                               .input_zero_point = zero_point,
                               .input_scale = *run.input<float>(kInputScale),
                               .scales = std::span(run.input<float>(kScale), scales),
                               .bias = std::span(run.input<float>(kBias), biases),
                               .output = run.output<float>(),
                               .stop = run.stop},
                              *run.workspace);
    };
    return Kernel{
        .run = multiply, .implementation = "gemm_s16s8", .exactness = "int32 parts in a double"};
  }

 private:
  absl::StatusOr<ProductShape> Resolve(const CompileArgs& args) const {
    const Shape& stored = args.inputs[kWeights].shape;
    if (!narrow_.conv()) {
      return ProductShape{.batch = args.outputs[0].count() / stored[1],
                          .group_inputs = stored[0],
                          .group_outputs = stored[1]};
    }
    const Shape input = ToModelOrder(args, args.inputs[kInput].shape);
    const Shape weights = ConvWeightShape(*narrow_.conv(), stored);
    ABSL_ASSIGN_OR_RETURN(const Window window, ResolveConv(*narrow_.conv(), input, weights));
    return ProductShape{input[0], window, 1, weights[1], weights[0]};
  }

  // The same product of bytes, whose rules for operands apply.
  IntegerProductOp narrow_;
};

}  // namespace

OpPtr WideProduct(std::optional<ConvAttributes> conv) {
  return std::make_shared<WideProductOp>(std::move(conv));
}

}  // namespace octavo
