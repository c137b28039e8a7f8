// TensorFlow's fused min/max operators. Each is one integer product, whose epilogue holds the bias,
// the sum, the ReLU and the requantization.
#include <algorithm>
#include <memory>
#include <utility>

#include "graph/ops/integer_product.h"
#include "graph/ops/tensorflow/affine.h"
#include "graph/ops/tensorflow/conv_variants.h"
#include "graph/ops/tensorflow/product_ranges.h"
#include "graph/ops/tensorflow/range_rules.h"
#include "server/operators/lower_operators.h"

namespace octavo {
namespace {

using enum DataType;
using Product = IntegerProductOp;
using Ranges = ProductRangesOp;

// What the two families share, from the ranges to the outputs.
class FusedLowering {
 public:
  FusedLowering(OperationBuilder& builder, const FusedForm& form) : builder_(builder), form_(form) {
    inputs.resize(Product::kInputCount, kOmitted);
    epilogue.output.type = form.output;
    if (form.relu) epilogue.clamp.min = 0;
  }

  // Reads bias, output_type and output_range. `weights` has the output channels on `channel_axis`.
  template <typename Call>
  absl::Status ReadResult(const Call& call, const Symbol& weights, int channel_axis) {
    ABSL_RETURN_IF_ERROR(ReadOutputType(call.output_type(), {form_.output}).status());
    ABSL_ASSIGN_OR_RETURN(bias, form_.takes_integer_bias
                                    ? builder_.Read(call.bias(), "bias", {kFloat32, kInt32}, 1)
                                    : builder_.Read(call.bias(), "bias", {kFloat32}, 1));
    ABSL_RETURN_IF_ERROR(builder_.Require(bias, {weights}, [=](std::span<const Shape> shapes) {
      if (shapes[0][0] == shapes[1][channel_axis]) return absl::OkStatus();
      return Invalid("bias has ", shapes[0][0], " entries, but must have one for each of the ",
                     shapes[1][channel_axis], " output channels");
    }));
    if (form_.output == kInt32) return RefuseFields(call, {"output_range"});
    if (form_.output == kFloat32) return absl::OkStatus();

    if (!call.has_output_range()) return Invalid("output_range is required");
    const float min = call.output_range().min();
    const float max = call.output_range().max();
    ABSL_RETURN_IF_ERROR(CheckRange("output_range", min, max));
    epilogue.output.scale = RangeStep(form_.output, min, max);
    if (epilogue.output.scale == 0) {
      return Invalid("output_range is [", min, ", ", max, "], but must reach beyond zero");
    }
    range_outputs_ = {builder_.Constant(Tensor::Scalar(min)),
                      builder_.Constant(Tensor::Scalar(max))};
    return absl::OkStatus();
  }

  absl::Status ApplyRanges(Ranges::Attributes attributes, const RangeSymbols& input,
                           const RangeSymbols& weights, ValueId weight_sums = kOmitted) {
    attributes.int32_result = form_.output == kInt32;
    ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> values,
                          builder_.AddOrFold(std::make_shared<Ranges>(attributes),
                                             {input.min.id, input.max.id, weights.min.id,
                                              weights.max.id, bias.id, weight_sums},
                                             Ranges::kOutputCount));
    step = values[Ranges::kStep];
    if (attributes.int32_result || bias.type == kInt32 || weight_sums != kOmitted) {
      inputs[Product::kIntegerBias] = values[Ranges::kIntegerBias];
    }
    if (bias.type == kFloat32) inputs[Product::kBias] = values[Ranges::kBias];
    if (attributes.int32_result) {
      range_outputs_ = {{values[Ranges::kResultMin], kFloat32, weights.min.rank},
                        {values[Ranges::kResultMax], kFloat32, weights.min.rank}};
    } else {
      inputs[Product::kScale] = step;
    }
    return absl::OkStatus();
  }

  Symbols Outputs(ValueId result, int rank) const {
    Symbols outputs = range_outputs_;
    outputs.insert(outputs.begin(), {result, form_.output, rank});
    return outputs;
  }

  // Of the product.
  std::vector<ValueId> inputs;
  Epilogue epilogue;
  Symbol bias;
  // The real value of one unit of the sum, per channel.
  ValueId step = kOmitted;

 private:
  OperationBuilder& builder_;
  const FusedForm& form_;
  Symbols range_outputs_;
};

absl::StatusOr<ValueId> ColumnSums(OperationBuilder& builder, ValueId matrix) {
  constexpr int64_t kOnnxInt32 = 6;
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> wide,
                        builder.AddStandard("Cast", {matrix}, {{"to", kOnnxInt32}}));
  const ValueId rows = builder.Constant(Tensor::Scalar<int64_t>(0).Reshaped({1})).id;
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> sums,
                        builder.AddStandard("ReduceSum", {wide[0], rows}));
  return sums[0];
}

// The height and width entries of [1, height, width, 1].
absl::StatusOr<Shape> ReadSpatial(const google::protobuf::RepeatedField<int64_t>& list,
                                  std::string_view field, bool may_be_empty) {
  ABSL_ASSIGN_OR_RETURN(Shape values, ReadList(list, field, 4, 1, may_be_empty));
  if (values.empty()) return values;
  if (values[0] == 1 && values[3] == 1) return Shape{values[1], values[2]};
  return Invalid(field, " is ", FormatShape(values), ", but must be [1, height, width, 1]");
}

absl::StatusOr<WindowAttributes> ReadWindow(const v1::FusedConv2D& call) {
  WindowAttributes window{.allow_empty = true};
  ABSL_ASSIGN_OR_RETURN(window.strides, ReadSpatial(call.strides(), "strides", false));
  ABSL_ASSIGN_OR_RETURN(window.dilations, ReadSpatial(call.dilations(), "dilations", true));
  if (call.padding() != v1::PADDING_SAME && call.padding() != v1::PADDING_VALID) {
    return Invalid("padding is ", EnumText(call.padding()), ", but must be VALID or SAME");
  }
  ABSL_ASSIGN_OR_RETURN(const Shape pads, ReadList(call.padding_list(), "padding_list", 8, 0));
  if (std::ranges::all_of(pads, [](int64_t pad) { return pad == 0; })) {
    if (call.padding() == v1::PADDING_SAME) window.padding = Padding::kSameUpper;
    return window;
  }
  if (pads[0] + pads[1] + pads[6] + pads[7] != 0) {
    return Invalid("padding_list is ", FormatShape(pads),
                   ", but must be [0, 0, top, bottom, left, right, 0, 0]");
  }
  window.pads_before = {pads[2], pads[4]};
  window.pads_after = {pads[3], pads[5]};
  return window;
}

// The shapes are those of the input, the filter and, if there is one, the summand.
absl::Status CheckConvShapes(const WindowAttributes& window, std::span<const Shape> shapes) {
  const Shape& input = shapes[0];
  const Shape& filter = shapes[1];
  const bool grouped = filter[2] > 0 && input[3] > 0 && input[3] % filter[2] == 0 &&
                       filter[3] % (input[3] / filter[2]) == 0;
  if (input[3] != filter[2] && !grouped) {
    return Invalid("input is ", FormatShape(input), " and filter is ", FormatShape(filter),
                   ", but their depths must be equal or form groups that divide the outputs");
  }
  if (shapes.size() == 2) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Window resolved, ResolveWindow(window, std::span(input).subspan(1, 2),
                                                             std::span(filter).first(2)));
  const Shape output = {input[0], resolved.axes[1].output, resolved.axes[2].output, filter[3]};
  if (shapes[2] == output) return absl::OkStatus();
  return Invalid("summand is ", FormatShape(shapes[2]), ", but must have the result's shape, ",
                 FormatShape(output));
}

// The summand in the units of the epilogue, still NHWC.
absl::StatusOr<ValueId> ScaleSummand(OperationBuilder& builder, const v1::FusedConv2D& call,
                                     const Symbol& summand, FusedLowering& fused) {
  fused.epilogue.residual.type = kFloat32;
  if (summand.type == kFloat32) {
    ABSL_RETURN_IF_ERROR(RefuseFields(call, {"summand_range"}));
    ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> steps,
                          builder.AddStandard("Div", {summand.id, fused.step}));
    return steps[0];
  }
  ABSL_ASSIGN_OR_RETURN(const RangeSymbols range,
                        builder.ReadRange(call.summand_range(), "summand_range", 0));
  if (builder.constant(range.min) != nullptr && builder.constant(range.max) != nullptr) {
    const float min = *builder.constant(range.min)->data<float>();
    const float max = *builder.constant(range.max)->data<float>();
    ABSL_RETURN_IF_ERROR(CheckRange("summand_range", min, max));
    fused.epilogue.residual = {summand.type, RangeStep(summand.type, min, max)};
    return summand.id;
  }
  // An epilogue's residual scale is fixed, so a range that arrives with the request needs a step.
  const RangeAttributes attributes{summand.type, RangeMode::kStep, false, "summand_range"};
  const ValueId rules =
      builder.Add(std::make_shared<DequantizeRulesOp>(attributes), {range.min.id, range.max.id});
  return builder.Add(std::make_shared<AffineDequantizeOp>(-1), {summand.id, rules});
}

}  // namespace

Lowered LowerFusedMatMul(OperationBuilder& builder, const v1::FusedMatMul& call,
                         const FusedForm& form) {
  ABSL_ASSIGN_OR_RETURN(Symbol a, builder.Read(call.a(), "a", {kUint8}, 2));
  ABSL_ASSIGN_OR_RETURN(const Symbol b, builder.Read(call.b(), "b", {kInt8}, 2));
  const Permutation a_axes = call.transpose_a() ? Permutation{1, 0} : Permutation{0, 1};
  const Permutation b_axes = call.transpose_b() ? Permutation{1, 0} : Permutation{0, 1};
  ABSL_RETURN_IF_ERROR(builder.Require(a, {b}, [=](std::span<const Shape> shapes) {
    const Shape left = Permute(shapes[0], a_axes);
    const Shape right = Permute(shapes[1], b_axes);
    if (left[1] == right[0]) return absl::OkStatus();
    return Invalid("a is ", FormatShape(left), " and b is ", FormatShape(right),
                   " after any transposes, but their inner sizes must be equal");
  }));
  const v1::RangeMode mode = call.input_quant_mode();
  const bool min_first = mode == v1::RANGE_MODE_UNSPECIFIED || mode == v1::RANGE_MODE_MIN_FIRST;
  if (!min_first && mode != v1::RANGE_MODE_SCALED) {
    return Invalid("input_quant_mode is ", EnumText(mode), ", but must be MIN_FIRST or SCALED");
  }

  FusedLowering fused(builder, form);
  ABSL_RETURN_IF_ERROR(fused.ReadResult(call, b, static_cast<int>(b_axes[1])));
  ABSL_ASSIGN_OR_RETURN(const RangeSymbols a_range,
                        builder.ReadRange(call.a_range(), "a_range", 0));
  ABSL_ASSIGN_OR_RETURN(const RangeSymbols b_range,
                        builder.ReadRange(call.b_range(), "b_range", 0));
  fused.inputs[Product::kInput] = builder.Transpose(a.id, a_axes);
  fused.inputs[Product::kWeights] = builder.Transpose(b.id, b_axes);
  ValueId sums = kOmitted;
  if (min_first && fused.bias.type == kFloat32) {
    ABSL_ASSIGN_OR_RETURN(sums, ColumnSums(builder, fused.inputs[Product::kWeights]));
  }
  ABSL_RETURN_IF_ERROR(fused.ApplyRanges(
      {.min_first = min_first, .input_field = "a_range", .weight_field = "b_range"}, a_range,
      b_range, sums));
  return fused.Outputs(
      builder.Add(std::make_shared<Product>(std::nullopt, fused.epilogue), fused.inputs), 2);
}

Lowered LowerFusedConv2D(OperationBuilder& builder, const v1::FusedConv2D& call,
                         const FusedForm& form) {
  ABSL_ASSIGN_OR_RETURN(Symbol input,
                        form.summand ? builder.Read(call.input(), "input", {kUint8}, 4)
                                     : builder.Read(call.input(), "input", {kUint8, kInt8}, 4));
  ABSL_ASSIGN_OR_RETURN(const Symbol filter, builder.Read(call.filter(), "filter", {kInt8}, 4));
  ABSL_ASSIGN_OR_RETURN(const WindowAttributes window, ReadWindow(call));
  Symbols others = {filter};
  if (form.summand) {
    ABSL_ASSIGN_OR_RETURN(others.emplace_back(),
                          builder.Read(call.summand(), "summand", {*form.summand}, 4));
  } else {
    ABSL_RETURN_IF_ERROR(RefuseFields(call, {"summand", "summand_range"}));
  }
  ABSL_RETURN_IF_ERROR(builder.Require(input, others, std::bind_front(CheckConvShapes, window)));

  FusedLowering fused(builder, form);
  ABSL_RETURN_IF_ERROR(fused.ReadResult(call, filter, 3));
  ABSL_ASSIGN_OR_RETURN(const RangeSymbols input_range,
                        builder.ReadRange(call.input_range(), "input_range", 0));
  ABSL_ASSIGN_OR_RETURN(const RangeSymbols filter_range,
                        builder.ReadRange(call.filter_range(), "filter_range", 1));
  ABSL_RETURN_IF_ERROR(fused.ApplyRanges(
      {.input_type = input.type, .input_field = "input_range", .weight_field = "filter_range"},
      input_range, filter_range));

  const Permutation channels_first = Inverse(ChannelsLast(4));
  fused.inputs[Product::kInput] = builder.Transpose(input.id, channels_first);
  fused.inputs[Product::kWeights] = builder.Transpose(filter.id, {3, 2, 0, 1});
  if (form.summand) {
    ABSL_ASSIGN_OR_RETURN(const ValueId summand, ScaleSummand(builder, call, others[1], fused));
    fused.inputs[Product::kResidual] = builder.Transpose(summand, channels_first);
  }
  const ValueId result =
      builder.Add(std::make_shared<DepthGroupedConvOp>(window, fused.epilogue), fused.inputs);
  return fused.Outputs(builder.Transpose(result, ChannelsLast(4)), 4);
}

}  // namespace octavo
