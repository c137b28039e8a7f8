// TensorFlow's uniform products: an IntegerProductOp between transposes, then a RescaleOp that the
// fusing pass folds into it.
#include <algorithm>
#include <memory>
#include <utility>

#include "graph/ops/integer_product.h"
#include "graph/ops/tensorflow/affine.h"
#include "graph/ops/tensorflow/conv_variants.h"
#include "graph/ops/tensorflow/range_rules.h"
#include "graph/ops/tensorflow/rescale.h"
#include "server/operators/lower_operators.h"
#include "server/operators/uniform_quantization.h"

namespace octavo {
namespace {

using enum DataType;
using Rules = std::vector<cpu::RescaleRule>;

// A dot or a convolution. Each permutation lists a tensor's axes in IntegerProductOp's order.
struct Geometry {
  std::optional<ConvAttributes> conv;
  Permutation lhs = {0, 1};
  Permutation rhs = {0, 1};
  Permutation output = {0, 1};
  // For each axis of lhs as given. Empty if all would be 1.
  Shape lhs_dilation;
  int64_t batch_groups = 1;

  int rank() const { return static_cast<int>(lhs.size()); }
  int64_t rhs_channel_axis() const { return conv ? rhs[0] : 1; }
};

class ProductLowering {
 public:
  ProductLowering(OperationBuilder& builder, const Geometry& geometry, Symbol rhs,
                  const Uniform& rhs_quantization)
      : builder_(builder), geometry_(geometry), weights_(rhs_quantization) {
    inputs_.resize(IntegerProductOp::kInputCount, kOmitted);
    inputs_[IntegerProductOp::kWeights] = builder.Transpose(rhs.id, geometry.rhs);
    if (std::ranges::any_of(weights_.zero_points, [](int32_t z) { return z != 0; })) {
      inputs_[IntegerProductOp::kWeightZeroPoint] = Vector(weights_.zero_points);
    }
  }

  // The int32 sums.
  ValueId Sums(ValueId lhs, int32_t zero_point) {
    const auto nearest = static_cast<int8_t>(std::clamp(zero_point, -128, 127));
    const ValueId sums = SumsAround(lhs, nearest);
    if (nearest == zero_point) return sums;

    // The rest of a zero point beyond int8 is a multiple of the product with a tensor of ones.
    const int64_t rest = int64_t{nearest} - zero_point;
    const ValueId signs = Rescale({.multiplier = 0, .offset = rest > 0 ? 1 : -1}, kInt8, {lhs});
    const ValueId correction =
        Rescale(cpu::RescaleRule::Scale(static_cast<double>(std::abs(rest)), 0), kInt32,
                {SumsAround(signs, 0)});
    return Rescale({}, kInt32, {sums, correction});
  }

  // The float32 result, after quantizing each batch entry.
  absl::StatusOr<ValueId> Hybrid(ValueId lhs) {
    const auto batch_axis = static_cast<int>(geometry_.lhs[0]);
    // Each entry's range holds zero, so holes of real zero become its zero point.
    lhs = Dilate(lhs, 0);
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<ValueId> rules,
        builder_.AddOrFold(std::make_shared<HybridRulesOp>(batch_axis), {lhs}, 3));
    lhs = builder_.Add(std::make_shared<AffineQuantizeOp>(batch_axis, cpu::Rounding::kDown, kInt8),
                       {lhs, rules[0]});
    inputs_[IntegerProductOp::kInputScale] = rules[2];
    inputs_[IntegerProductOp::kScale] = Vector(weights_.scales);
    return Multiply(lhs, rules[1], kFloat32);
  }

 private:
  template <typename T>
  ValueId Vector(std::span<const T> values) {
    return builder_.Constant(Tensor::Copy({TypeOf<T>(), {std::ssize(values)}}, values.data())).id;
  }

  ValueId Rescale(const cpu::RescaleRule& rule, DataType type, std::vector<ValueId> inputs) {
    return builder_.Add(std::make_shared<RescaleOp>(Rules{rule}, 0, type), std::move(inputs));
  }

  ValueId Dilate(ValueId lhs, int8_t filler) {
    if (geometry_.lhs_dilation.empty()) return lhs;
    return builder_.Add(std::make_shared<DilateOp>(geometry_.lhs_dilation, filler), {lhs});
  }

  ValueId SumsAround(ValueId lhs, int8_t zero_point) {
    return Multiply(Dilate(lhs, zero_point), builder_.Constant(Tensor::Scalar(zero_point)).id,
                    kInt32);
  }

  ValueId Multiply(ValueId lhs, ValueId zero_point, DataType type) {
    inputs_[IntegerProductOp::kInput] = builder_.Transpose(lhs, geometry_.lhs);
    inputs_[IntegerProductOp::kInputZeroPoint] = zero_point;
    ValueId result = builder_.Add(
        std::make_shared<IntegerProductOp>(geometry_.conv, Epilogue{.output = {.type = type}}),
        inputs_);
    if (geometry_.batch_groups > 1) {
      result =
          builder_.Add(std::make_shared<SelectBatchGroupsOp>(geometry_.batch_groups), {result});
    }
    return builder_.Transpose(result, Inverse(geometry_.output));
  }

  OperationBuilder& builder_;
  const Geometry& geometry_;
  const Uniform& weights_;
  std::vector<ValueId> inputs_;
};

absl::Status CheckAxis(const Uniform& uniform, int64_t channel_axis) {
  if (!uniform.per_axis() || uniform.axis == channel_axis) return absl::OkStatus();
  return Invalid(uniform.field, ".axis is ", uniform.axis,
                 ", but must be -1 or the output feature axis, ", channel_axis);
}

template <typename Call>
Lowered LowerProduct(OperationBuilder& builder, const Call& call, const Geometry& geometry,
                     Symbol lhs, Symbol rhs) {
  const int rank = geometry.rank();
  const DataType type = lhs.type == kFloat32 ? kFloat32 : kInt32;
  ABSL_RETURN_IF_ERROR(ReadOutputType(call.output_type(), {type}).status());
  ABSL_ASSIGN_OR_RETURN(const Uniform right,
                        Uniform::Read(call.rhs_quantization(), "rhs_quantization", rank));
  ABSL_RETURN_IF_ERROR(CheckAxis(right, geometry.rhs_channel_axis()));
  ABSL_RETURN_IF_ERROR(right.RequireFit(builder, rhs));
  ProductLowering product(builder, geometry, rhs, right);
  if (type == kFloat32) {
    ABSL_RETURN_IF_ERROR(RefuseFields(call, {"lhs_quantization", "output_quantization"}));
    ABSL_ASSIGN_OR_RETURN(const ValueId result, product.Hybrid(lhs.id));
    return Symbols{{result, type, rank}};
  }

  ABSL_ASSIGN_OR_RETURN(const Uniform left,
                        Uniform::Read(call.lhs_quantization(), "lhs_quantization", rank));
  if (left.per_axis()) return Invalid("lhs_quantization.axis is ", left.axis, ", but must be -1");
  ABSL_ASSIGN_OR_RETURN(const Uniform to, Uniform::Read(call.output_quantization(),
                                                        "output_quantization", rank, type));
  ABSL_RETURN_IF_ERROR(CheckAxis(to, geometry.output[1]));
  if (to.per_axis() && (!right.per_axis() || right.size() != to.size())) {
    return Invalid("output_quantization has ", to.size(),
                   " scales on an axis, so rhs_quantization must have as many on one too");
  }

  // The sums have the weights' scales, along the output's feature axis, and no zero point.
  const std::vector<int32_t> zeros(right.size());
  Uniform from = right;
  from.zero_points = zeros;
  from.axes_after = rank - 1 - static_cast<int>(geometry.output[1]);
  ABSL_ASSIGN_OR_RETURN(Rules rules, ScaleRules(from, to, left.scale(0)));
  FinishRules(to, rules);
  const auto op = std::make_shared<RescaleOp>(std::move(rules), from.axes_after, type);
  return Symbols{{builder.Add(op, {product.Sums(lhs.id, left.zero_point(0))}), type, rank}};
}

absl::StatusOr<Permutation> ReadAxes(std::string_view tensor, int64_t first, int64_t second,
                                     const google::protobuf::RepeatedField<int64_t>& spatial,
                                     int rank) {
  Permutation axes = {first, second};
  axes.insert(axes.end(), spatial.begin(), spatial.end());
  if (IsPermutation(axes, rank)) return axes;
  axes.resize(std::min<size_t>(axes.size(), kMaxRank));
  return Invalid("dimension_numbers has ", FormatShape(axes), " for the ", tensor,
                 ", but must name each of its ", rank, " axes once");
}

absl::Status ReadDimensionNumbers(const v1::UniformConvolution& call, int rank,
                                  Geometry& geometry) {
  geometry.lhs = geometry.rhs = geometry.output = IdentityPermutation(rank);
  if (!call.has_dimension_numbers()) return absl::OkStatus();
  const auto& numbers = call.dimension_numbers();
  ABSL_ASSIGN_OR_RETURN(geometry.lhs, ReadAxes("input", numbers.input_batch_dimension(),
                                               numbers.input_feature_dimension(),
                                               numbers.input_spatial_dimensions(), rank));
  ABSL_ASSIGN_OR_RETURN(geometry.rhs, ReadAxes("kernel", numbers.kernel_output_feature_dimension(),
                                               numbers.kernel_input_feature_dimension(),
                                               numbers.kernel_spatial_dimensions(), rank));
  ABSL_ASSIGN_OR_RETURN(geometry.output, ReadAxes("output", numbers.output_batch_dimension(),
                                                  numbers.output_feature_dimension(),
                                                  numbers.output_spatial_dimensions(), rank));
  return absl::OkStatus();
}

absl::StatusOr<WindowAttributes> ReadWindow(const v1::UniformConvolution& call, size_t axes) {
  WindowAttributes window{.allow_empty = true};
  ABSL_ASSIGN_OR_RETURN(window.strides, ReadList(call.window_strides(), "window_strides", axes, 1));
  ABSL_ASSIGN_OR_RETURN(window.dilations, ReadList(call.rhs_dilation(), "rhs_dilation", axes, 1));
  const bool is_explicit = call.padding() == v1::PADDING_EXPLICIT;
  if (call.padding() == v1::PADDING_SAME) {
    window.padding = Padding::kSameUpper;
  } else if (!is_explicit && call.padding() != v1::PADDING_VALID) {
    return Invalid("padding is ", EnumText(call.padding()),
                   ", but must be VALID, SAME or EXPLICIT");
  }
  ABSL_ASSIGN_OR_RETURN(const Shape pads, ReadList(call.explicit_padding(), "explicit_padding",
                                                   is_explicit ? 2 * axes : 0, 0, false));
  for (size_t i = 0; i < pads.size(); ++i) {
    (i % 2 == 0 ? window.pads_before : window.pads_after).push_back(pads[i]);
  }
  return window;
}

absl::StatusOr<Geometry> ReadGeometry(const v1::UniformConvolution& call, int rank) {
  Geometry geometry;
  ABSL_RETURN_IF_ERROR(ReadDimensionNumbers(call, rank, geometry));
  ConvAttributes& conv = geometry.conv.emplace();
  ABSL_ASSIGN_OR_RETURN(conv.window, ReadWindow(call, rank - 2));
  if (call.has_feature_group_count()) conv.groups = call.feature_group_count();
  if (call.has_batch_group_count()) geometry.batch_groups = call.batch_group_count();
  if (conv.groups < 1 || geometry.batch_groups < 1) {
    return Invalid("feature_group_count is ", conv.groups, " and batch_group_count is ",
                   geometry.batch_groups, ", but both must be at least 1");
  }
  ABSL_ASSIGN_OR_RETURN(Shape factors, ReadList(call.lhs_dilation(), "lhs_dilation", rank - 2, 1));
  if (std::ranges::any_of(factors, [](int64_t factor) { return factor > 1; })) {
    factors.insert(factors.begin(), 2, 1);
    geometry.lhs_dilation = Permute(factors, Inverse(geometry.lhs));
  }
  return geometry;
}

}  // namespace

Lowered LowerUniformDot(OperationBuilder& builder, const v1::UniformDot& call, bool hybrid) {
  ABSL_ASSIGN_OR_RETURN(Symbol lhs,
                        builder.Read(call.lhs(), "lhs", {hybrid ? kFloat32 : kInt8}, 2));
  ABSL_ASSIGN_OR_RETURN(const Symbol rhs, builder.Read(call.rhs(), "rhs", {kInt8}, 2));
  ABSL_RETURN_IF_ERROR(builder.Require(lhs, {rhs}, [](std::span<const Shape> shapes) {
    if (shapes[0][1] == shapes[1][0]) return absl::OkStatus();
    return Invalid("lhs is ", FormatShape(shapes[0]), " and rhs is ", FormatShape(shapes[1]),
                   ", but their inner sizes must be equal");
  }));
  return LowerProduct(builder, call, Geometry(), lhs, rhs);
}

Lowered LowerUniformConvolution(OperationBuilder& builder, const v1::UniformConvolution& call,
                                bool hybrid) {
  ABSL_ASSIGN_OR_RETURN(Symbol lhs, builder.Read(call.lhs(), "lhs", {hybrid ? kFloat32 : kInt8}));
  if (lhs.rank < 3) return Invalid("lhs has rank ", lhs.rank, ", but must have rank 3 or more");
  ABSL_ASSIGN_OR_RETURN(const Symbol rhs, builder.Read(call.rhs(), "rhs", {kInt8}, lhs.rank));
  ABSL_ASSIGN_OR_RETURN(const Geometry geometry, ReadGeometry(call, lhs.rank));
  ABSL_RETURN_IF_ERROR(builder.Require(lhs, {rhs}, [geometry](std::span<const Shape> shapes) {
    const int64_t groups = geometry.conv->groups;
    const int64_t features = shapes[0][geometry.lhs[1]];
    const int64_t outputs = shapes[1][geometry.rhs[0]];
    const int64_t inputs = shapes[1][geometry.rhs[1]];
    if (features % groups != 0 || outputs % groups != 0) {
      return Invalid("feature_group_count is ", groups, ", but must divide the ", features,
                     " features of lhs and the ", outputs, " output features of rhs");
    }
    if (features / groups == inputs) return absl::OkStatus();
    return Invalid("rhs has ", inputs, " input features, but must have the ", features / groups,
                   " that lhs has in each group");
  }));
  return LowerProduct(builder, call, geometry, lhs, rhs);
}

}  // namespace octavo
