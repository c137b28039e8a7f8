// onnxruntime's QLinear operators. Each is by definition dequantize, a float operator, quantize, so
// it lowers to that, and the passes fuse it as they do the QDQ form.

#include <memory>
#include <optional>
#include <string>

#include "graph/ops/expansion.h"
#include "graph/ops/operands.h"
#include "graph/ops/quantize_linear.h"
#include "graph/ops/transpose.h"

namespace octavo {
namespace {

// A scalar zero of its input's type: an omitted output zero point, which keeps that type.
class ZeroLikeOp final : public Op {
 public:
  std::string_view name() const override { return "ZeroLike"; }
  OpTraits traits() const override { return {.reads_shape_only = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    return TensorInfos{{inputs[0].type, {}}};
  }
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel([bytes = args.outputs[0].bytes()](const RunArgs& run) {
      std::fill_n(run.output(), bytes, std::byte{0});
    });
  }
};

// Where a QLinear operator keeps its operands. Data is followed by its scale and zero point.
struct Form {
  std::string type;
  std::vector<size_t> data;
  size_t output_scale;
  // Leading inputs that go to the float operator as they are.
  size_t plain_inputs = 0;
  int opset = kMaxOpset;
  // If the data is [batch, spatial..., channel], its rank.
  std::optional<size_t> channels_last;
};

absl::Status Lower(Lowering& lowering, const Form& form) {
  OperatorCall call{.type = form.type, .opset = form.opset, .source = lowering.call.source};
  call.attributes = TakeUnreadAttributes(lowering);
  const auto transposed = [&](ValueId value, bool to_channels_last) {
    if (!form.channels_last) return value;
    const Permutation order = ChannelsLast(*form.channels_last);
    return lowering.Add(std::make_shared<TransposeOp>(to_channels_last ? order : Inverse(order)),
                        {value});
  };
  for (size_t i = 0; i < form.plain_inputs; ++i) call.inputs.push_back(lowering.input(i));
  for (const size_t i : form.data) {
    if (lowering.input(i) == kOmitted || lowering.input(i + 1) == kOmitted) {
      return Invalid("inputs ", i, " and ", i + 1, ", data and scale, are required");
    }
    call.inputs.push_back(lowering.Add(
        std::make_shared<DequantizeOp>(),
        {transposed(lowering.input(i), false), lowering.input(i + 1), lowering.input(i + 2)}));
  }
  const ValueId scale = lowering.input(form.output_scale);
  if (scale == kOmitted) return Invalid("input ", form.output_scale, " is required");
  ValueId zero_point = lowering.input(form.output_scale + 1);
  if (zero_point == kOmitted) {
    zero_point = lowering.Add(std::make_shared<ZeroLikeOp>(), {lowering.input(form.data[0])});
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> real, AddOperator(lowering.graph, call));
  return lowering.Return(
      transposed(lowering.Add(std::make_shared<QuantizeOp>(), {real[0], scale, zero_point}), true));
}

absl::Status LowerPool(Lowering& lowering, std::string type, size_t spatial_rank) {
  Form form{std::move(type), {0}, 3};
  if (lowering.attributes.Flag("channels_last")) form.channels_last = spatial_rank + 2;
  return Lower(lowering, form);
}

}  // namespace

absl::Status LowerQLinearAdd(Lowering& lowering) { return Lower(lowering, {"Add", {0, 3}, 6}); }

absl::Status LowerQLinearMul(Lowering& lowering) { return Lower(lowering, {"Mul", {0, 3}, 6}); }

absl::Status LowerQLinearSigmoid(Lowering& lowering) {
  return Lower(lowering, {"Sigmoid", {0}, 3});
}

absl::Status LowerQLinearLeakyRelu(Lowering& lowering) {
  return Lower(lowering, {"LeakyRelu", {0}, 3});
}

absl::Status LowerQLinearWhere(Lowering& lowering) {
  return Lower(lowering, {.type = "Where", .data = {1, 4}, .output_scale = 7, .plain_inputs = 1});
}

absl::Status LowerQLinearSoftmax(Lowering& lowering) {
  const int opset = lowering.attributes.Int("opset", lowering.opset()) < 13 ? 11 : kMaxOpset;
  return Lower(lowering, {.type = "Softmax", .data = {0}, .output_scale = 3, .opset = opset});
}

absl::Status LowerQLinearConcat(Lowering& lowering) {
  Form form{.type = "Concat", .output_scale = 0};
  for (size_t i = 2; i < lowering.call.inputs.size(); i += 3) form.data.push_back(i);
  return Lower(lowering, form);
}

absl::Status LowerQLinearAveragePool(Lowering& lowering) {
  // Read from a copy, so that it still goes on to the float operator.
  const size_t rank = Attributes(lowering.call.attributes).Ints("kernel_shape").size();
  return LowerPool(lowering, "AveragePool", rank);
}

absl::Status LowerQLinearGlobalAveragePool(Lowering& lowering) {
  return LowerPool(lowering, "GlobalAveragePool", 2);
}

}  // namespace octavo
