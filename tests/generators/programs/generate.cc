#include "tests/generators/programs/generate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

namespace octavo::testing {
namespace {

using enum DataType;

constexpr int64_t kMaxReusedElements = 4096;

// The first output of an operation, and the two others if it has them.
struct Result {
  Named value;
  // A min and a max, or a scale and a zero point.
  std::vector<Named> parameters;

  bool has_range() const { return !parameters.empty() && IsFloat(parameters[1].tensor.type()); }
};

// A convolution. A matrix product is one with no spatial axes.
struct Geometry {
  Result x;
  // [outputs, inputs of a group, kernel...]
  Shape weights;
  int64_t seed = 0;
  int64_t groups = 1;
  Shape strides;
  Shape dilations;
  // Before and after each axis in turn.
  Shape pads;
};

template <typename Field, typename List>
void Assign(Field* field, const List& values) {
  field->Assign(values.begin(), values.end());
}

// Stores axis i of `shape` as axis order[i].
Shape Stored(const Shape& shape, const Permutation& order) {
  return Permute(shape, Inverse(order));
}

class Generator {
 public:
  explicit Generator(Choices& choices) : choices_(choices), builder_(choices) {}

  ProgramCase Generate() && {
    for (int64_t left = choices_.Int(2, 7); left > 0 && !refused_; --left) {
      (this->*choices_.Pick({&Generator::LinearConv, &Generator::LinearMatMul,
                             &Generator::UniformConv, &Generator::UniformDot, &Generator::FusedConv,
                             &Generator::FusedMatMul, &Generator::Convert}))();
    }
    for (const Result& result : results_) {
      if (read_.contains(result.value.name) && !choices_.OneIn(6)) continue;
      builder_.Output(result.value);
      for (const Named& parameter : result.parameters) builder_.Output(parameter);
    }
    return std::move(builder_).Finish();
  }

 private:
  // Runs the operation that has just been filled in.
  Result Keep() {
    std::vector<Named> outputs = builder_.Run();
    refused_ |= outputs.empty();
    if (outputs.empty()) return {};
    return results_.emplace_back(Result{outputs[0], {outputs.begin() + 1, outputs.end()}});
  }

  void Read(v1::Operand* operand, const Result& x) {
    operand->set_name(x.value.name);
    read_.insert(x.value.name);
  }

  Tensor Random(DataType type, const Shape& shape) {
    const int64_t seed = choices_.Int(0, 3);
    const double limit = type == kInt32 ? 9000 : 2;
    return (IsEightBit(type) ? Fill::Bytes(seed) : Fill{seed, -limit, limit})(type, shape);
  }

  Result NewInput(DataType type, const Shape& shape) {
    return {builder_.Input(Random(type, shape))};
  }

  // The latest result of that type whose shape suits.
  template <typename Suits>
  std::optional<Result> Latest(DataType type, Suits suits) const {
    for (auto result = results_.rbegin(); result != results_.rend(); ++result) {
      const Tensor& tensor = result->value.tensor;
      if (tensor.type() == type && tensor.count() > 0 && tensor.count() <= kMaxReusedElements &&
          suits(*result)) {
        return *result;
      }
    }
    return std::nullopt;
  }

  // An earlier result other than `x`, or else an input.
  Result Summand(DataType type, const Shape& shape, const Result& x) {
    const auto earlier = Latest(type, [&](const Result& other) {
      return other.value.tensor.shape() == shape && other.value.name != x.value.name;
    });
    return earlier ? *earlier : NewInput(type, shape);
  }

  int64_t Channels() { return choices_.Pick({1, 2, 3, 4, 4, 6, 8, 16, 17, 32}); }
  DataType EightBit() { return choices_.Pick({kUint8, kInt8}); }

  // Either the weights suit an earlier result, or they have the bytes of earlier weights and an
  // input is made to suit them. Axis order[i] of x is its batch, its channels, and so on.
  Geometry Choose(DataType type, const Permutation& order, bool has_groups = true) {
    const size_t rank = order.size();
    Geometry geometry;
    Shape& weights = geometry.weights;
    std::optional<Result> x =
        Latest(type, [&](const Result& other) { return other.value.tensor.info().rank() == rank; });
    if (!weights_.empty() && choices_.OneIn(2)) {
      x.reset();
      std::tie(weights, geometry.seed) = choices_.Among(weights_);
      if (weights.size() != rank || !choices_.OneIn(3)) {
        weights = choices_.Factors(ElementCount(weights), rank);
      }
      if (has_groups) geometry.groups = choices_.Factors(weights[0], 2)[0];
    } else {
      const int64_t channels = x ? x->value.tensor.shape()[order[1]] : Channels();
      if (has_groups && choices_.OneIn(2)) geometry.groups = choices_.Factors(channels, 2)[0];
      weights = {geometry.groups * (geometry.groups > 2 ? choices_.Int(1, 2) : Channels()),
                 channels / geometry.groups};
      while (weights.size() < rank) weights.push_back(choices_.Pick({1, 3, 3, 2}));
      geometry.seed = choices_.Int(0, 3);
    }
    if (ElementCount(weights) <= kMaxReusedElements) weights_.emplace_back(weights, geometry.seed);

    Shape shape = {choices_.Int(1, rank == 2 ? 9 : 2), geometry.groups * weights[1]};
    if (x) shape = Permute(x->value.tensor.shape(), order);
    for (size_t axis = 2; axis < rank; ++axis) {
      geometry.strides.push_back(choices_.Pick({1, 1, 2, 3}));
      geometry.dilations.push_back(weights[axis] > 3 ? 1 : choices_.Pick({1, 1, 1, 2}));
      const int64_t span = (weights[axis] - 1) * geometry.dilations.back() + 1;
      if (!x) shape.push_back(span + choices_.Int(0, 4));
      const int64_t before = choices_.Pick({0, 1, 1, 2});
      const int64_t after = std::max(choices_.Int(0, 1), span - before - shape[axis]);
      geometry.pads.insert(geometry.pads.end(), {before, after});
    }
    geometry.x = x ? *x : NewInput(type, Stored(shape, order));
    return geometry;
  }

  void SetWeights(v1::Operand* operand, const Geometry& geometry, DataType type,
                  const Shape& shape) {
    builder_.Set(operand, Fill::Bytes(geometry.seed)(type, shape));
  }

  // About what brings the sums of a product back to the size of its inputs.
  static double Gain(const Geometry& geometry) {
    const int64_t depth = ElementCount(geometry.weights) / geometry.weights[0];
    return 1 / (100 * std::sqrt(static_cast<double>(depth)));
  }

  Tensor PowersOfTwo(double about, const Shape& shape) {
    std::vector<float> scales =
        Fill{choices_.Int(0, 3), about / 2, about * 2}(kFloat32, shape).ToFloats();
    for (float& scale : scales) scale = std::exp2(std::round(std::log2(scale)));
    return Tensor::Of(shape, scales);
  }

  // The zero points and scales of LinearConv and LinearMatMul, which name them differently.
  struct LinearFields {
    v1::Operand* input_zero_point;
    v1::Operand* weight_zero_point;
    v1::Operand* input_scale;
    v1::Operand* weight_scale;
    v1::Operand* output_scale;
    v1::Operand* output_zero_point;
  };

  void SetLinear(const LinearFields& fields, const Geometry& geometry, DataType weight_type,
                 bool may_vary) {
    const Result& x = geometry.x;
    const Shape list = may_vary && choices_.OneIn(3) ? Shape{geometry.weights[0]} : Shape();
    const bool is_dynamic = !x.parameters.empty() && !x.has_range();
    if (is_dynamic) {
      fields.input_zero_point->set_name(x.parameters[1].name);
    } else {
      builder_.Set(fields.input_zero_point, Random(x.value.tensor.type(), {}));
    }
    const double middle = weight_type == kUint8 ? 128 : 0;
    const double reach = choices_.OneIn(3) ? 100 : 0;
    builder_.Set(fields.weight_zero_point,
                 Fill{geometry.seed, middle - reach, middle + reach}(weight_type, list));
    if (fields.input_scale == nullptr) return;
    if (is_dynamic) {
      fields.input_scale->set_name(x.parameters[0].name);
    } else {
      builder_.Set(fields.input_scale, PowersOfTwo(0.02, {}));
    }
    builder_.Set(fields.weight_scale, PowersOfTwo(Gain(geometry), list));
    builder_.Set(fields.output_scale, PowersOfTwo(0.02, {}));
    builder_.Set(fields.output_zero_point, Random(EightBit(), {}));
  }

  void LinearConv() {
    const DataType type = EightBit();
    const size_t rank = choices_.Pick({4, 4, 3});
    const Geometry geometry = Choose(type, IdentityPermutation(rank));
    const bool requantizes = choices_.OneIn(2);
    v1::Operation& operation = builder_.Next();
    auto& call =
        *(requantizes ? operation.mutable_q_linear_conv() : operation.mutable_conv_integer());
    Read(call.mutable_x(), geometry.x);
    const DataType weight_type = choices_.Pick({kInt8, kInt8, kUint8});
    SetWeights(call.mutable_w(), geometry, weight_type, geometry.weights);
    LinearFields fields{call.mutable_x_zero_point(), call.mutable_w_zero_point()};
    if (requantizes) {
      fields.input_scale = call.mutable_x_scale();
      fields.weight_scale = call.mutable_w_scale();
      fields.output_scale = call.mutable_y_scale();
      fields.output_zero_point = call.mutable_y_zero_point();
      if (choices_.OneIn(2))
        builder_.Set(call.mutable_bias(), Random(kInt32, {geometry.weights[0]}));
    }
    SetLinear(fields, geometry, weight_type, true);

    const Shape& input = geometry.x.value.tensor.shape();
    v1::ConvShape& shape = *call.mutable_shape();
    shape.set_batch(input[0]);
    shape.set_channels(input[1]);
    shape.set_outputs(geometry.weights[0]);
    shape.set_groups(geometry.groups);
    shape.set_width(input.back());
    shape.set_kernel_width(geometry.weights.back());
    shape.set_stride_width(geometry.strides.back());
    shape.set_dilation_width(geometry.dilations.back());
    shape.set_pad_left(geometry.pads.end()[-2]);
    shape.set_pad_right(geometry.pads.back());
    if (rank == 4) {
      shape.set_height(input[2]);
      shape.set_kernel_height(geometry.weights[2]);
      shape.set_stride_height(geometry.strides[0]);
      shape.set_dilation_height(geometry.dilations[0]);
      shape.set_pad_top(geometry.pads[0]);
      shape.set_pad_bottom(geometry.pads[1]);
    }
    Keep();
  }

  void LinearMatMul() {
    const Geometry geometry = Choose(EightBit(), {0, 1}, false);
    const bool requantizes = choices_.OneIn(2);
    v1::Operation& operation = builder_.Next();
    auto& call =
        *(requantizes ? operation.mutable_q_linear_mat_mul() : operation.mutable_mat_mul_integer());
    Read(call.mutable_a(), geometry.x);
    // The outputs may be spread over a stack of matrices.
    const bool is_stack = choices_.OneIn(2);
    Shape shape = is_stack ? choices_.Factors(geometry.weights[0], choices_.Int(2, 3))
                           : Shape{geometry.weights[0]};
    shape.insert(shape.end() - 1, geometry.weights[1]);
    const DataType weight_type = choices_.Pick({kInt8, kInt8, kUint8});
    SetWeights(call.mutable_b(), geometry, weight_type, shape);
    LinearFields fields{call.mutable_a_zero_point(), call.mutable_b_zero_point()};
    if (requantizes) {
      fields.input_scale = call.mutable_a_scale();
      fields.weight_scale = call.mutable_b_scale();
      fields.output_scale = call.mutable_y_scale();
      fields.output_zero_point = call.mutable_y_zero_point();
    }
    SetLinear(fields, geometry, weight_type, !is_stack);
    Keep();
  }

  // Per-tensor if `axis` is negative. Zero points lie within `reach` of zero.
  void SetUniform(v1::UniformQuantization* message, double scale, double reach, int64_t axis = -1,
                  int64_t count = 1) {
    const Shape list = {axis < 0 ? 1 : count};
    const int64_t seed = choices_.Int(0, 3);
    Assign(message->mutable_scales(), Fill{seed, scale / 2, scale * 2}(kFloat32, list).ToFloats());
    if (choices_.OneIn(2)) reach = 0;
    Assign(message->mutable_zero_points(), Fill{seed, -reach, reach}(kInt32, list).ToInts());
    message->set_axis(static_cast<int32_t>(axis));
  }

  void SetUniformFor(v1::UniformQuantization* message, double scale, const Shape& shape,
                     int64_t axis) {
    if (choices_.OneIn(2)) axis = -1;
    SetUniform(message, scale, 40, axis, axis < 0 ? 1 : shape[axis]);
  }

  template <typename Call>
  void FinishUniformProduct(Call& call, const Geometry& geometry, const Permutation& rhs_order,
                            int64_t output_axis) {
    Read(call.mutable_lhs(), geometry.x);
    SetWeights(call.mutable_rhs(), geometry, kInt8, Stored(geometry.weights, rhs_order));
    const int64_t channels = geometry.weights[0];
    const bool per_channel = choices_.OneIn(2);
    SetUniform(call.mutable_rhs_quantization(), Gain(geometry), 20, per_channel ? rhs_order[0] : -1,
               channels);
    if (IsFloat(geometry.x.value.tensor.type())) {
      Assign(call.mutable_rhs_quantization()->mutable_scales(),
             PowersOfTwo(Gain(geometry), {per_channel ? channels : 1}).ToFloats());
      Keep();
      return;
    }
    SetUniform(call.mutable_lhs_quantization(), 1, 150);
    SetUniform(call.mutable_output_quantization(), 0.01, 40,
               per_channel && choices_.OneIn(2) ? output_axis : -1, channels);
    FollowSums(Keep(), output_axis);
  }

  // Biases, residuals and clamps on int32 values, and then a way back to int8.
  void FollowSums(Result x, int64_t channel_axis) {
    const Shape shape = x.value.tensor.shape();
    for (int64_t left = choices_.Int(0, 3); left > 0 && !refused_; --left) {
      const int64_t axis = choices_.OneIn(6) ? 0 : channel_axis;
      const int64_t kind = choices_.Int(0, 2);
      if (kind == 2) {
        auto& clip = *builder_.Next().mutable_uniform_quantized_clip_by_value();
        Read(clip.mutable_operand(), x);
        SetUniformFor(clip.mutable_quantization(), 0.01, shape, axis);
        const Shape list = {clip.quantization().scales_size()};
        Assign(clip.mutable_min(), Fill{1, -4000, 0}(kInt32, list).ToInts());
        Assign(clip.mutable_max(), Fill{2, 1000, 20000}(kInt32, list).ToInts());
      } else {
        auto& add = *builder_.Next().mutable_uniform_quantized_add();
        Read(add.mutable_lhs(), x);
        Shape bias(shape.size() - axis, 1);
        bias[0] = shape[axis];
        if (kind == 0) builder_.Set(add.mutable_rhs(), Random(kInt32, bias));
        if (kind == 1) Read(add.mutable_rhs(), Summand(kInt32, shape, x));
        SetUniformFor(add.mutable_lhs_quantization(), 0.01, shape, axis);
        SetUniformFor(add.mutable_rhs_quantization(), 0.01, kind == 0 ? bias : shape,
                      kind == 0 ? 0 : axis);
        SetUniformFor(add.mutable_output_quantization(), 0.01, shape, axis);
        if (choices_.OneIn(3)) {
          add.mutable_lhs()->Swap(add.mutable_rhs());
          add.mutable_lhs_quantization()->Swap(add.mutable_rhs_quantization());
        }
      }
      x = Keep();
    }
    if (refused_ || choices_.OneIn(4)) return;
    auto& call = *builder_.Next().mutable_uniform_requantize();
    Read(call.mutable_input(), x);
    SetUniformFor(call.mutable_input_quantization(), 0.01, shape, channel_axis);
    SetUniformFor(call.mutable_output_quantization(), 1, shape, channel_axis);
    if (choices_.OneIn(3)) call.mutable_output_quantization()->set_min_value(-20);
    call.set_output_type(v1::DATA_TYPE_INT8);
    Keep();
  }

  void UniformDot() {
    const bool hybrid = choices_.OneIn(4);
    const Geometry geometry = Choose(hybrid ? kFloat32 : kInt8, {0, 1}, false);
    v1::Operation& operation = builder_.Next();
    FinishUniformProduct(*(hybrid ? operation.mutable_uniform_quantized_dot_hybrid()
                                  : operation.mutable_uniform_quantized_dot()),
                         geometry, {1, 0}, 1);
  }

  void UniformConv() {
    const bool hybrid = choices_.OneIn(4);
    const size_t rank = choices_.Pick({4, 4, 3, 5});
    const auto any_order = [&] {
      return choices_.Pick(
          {IdentityPermutation(rank), Inverse(ChannelsLast(rank)), choices_.Shuffled(rank)});
    };
    const Permutation lhs = any_order();
    const Permutation rhs = any_order();
    const Permutation output = choices_.OneIn(3) ? any_order() : lhs;
    const Geometry geometry = Choose(hybrid ? kFloat32 : kInt8, lhs);
    v1::Operation& operation = builder_.Next();
    auto& call = *(hybrid ? operation.mutable_uniform_quantized_convolution_hybrid()
                          : operation.mutable_uniform_quantized_convolution());
    auto& numbers = *call.mutable_dimension_numbers();
    numbers.set_input_batch_dimension(lhs[0]);
    numbers.set_input_feature_dimension(lhs[1]);
    Assign(numbers.mutable_input_spatial_dimensions(), std::span(lhs).subspan(2));
    numbers.set_kernel_output_feature_dimension(rhs[0]);
    numbers.set_kernel_input_feature_dimension(rhs[1]);
    Assign(numbers.mutable_kernel_spatial_dimensions(), std::span(rhs).subspan(2));
    numbers.set_output_batch_dimension(output[0]);
    numbers.set_output_feature_dimension(output[1]);
    Assign(numbers.mutable_output_spatial_dimensions(), std::span(output).subspan(2));
    Assign(call.mutable_window_strides(), geometry.strides);
    Assign(call.mutable_rhs_dilation(), geometry.dilations);
    if (choices_.OneIn(6)) Assign(call.mutable_lhs_dilation(), geometry.strides);
    call.set_feature_group_count(geometry.groups);
    if (geometry.groups == 1 && geometry.x.value.tensor.shape()[lhs[0]] % 2 == 0 &&
        geometry.weights[0] % 2 == 0 && choices_.OneIn(3)) {
      call.set_batch_group_count(2);
    }
    call.set_padding(choices_.Pick({v1::PADDING_EXPLICIT, v1::PADDING_SAME, v1::PADDING_VALID}));
    if (call.padding() == v1::PADDING_EXPLICIT)
      Assign(call.mutable_explicit_padding(), geometry.pads);
    FinishUniformProduct(call, geometry, rhs, output[1]);
  }

  void SetRange(v1::Range* range, double limit, bool is_signed, const Shape& list = {}) {
    builder_.Set(range->mutable_min(),
                 Fill{0, is_signed ? -limit : 0, is_signed ? -limit / 2 : 0}(kFloat32, list));
    builder_.Set(range->mutable_max(), Fill{1, limit / 2, limit}(kFloat32, list));
  }

  void SetRangeOf(v1::Range* range, const Result& x) {
    if (!x.has_range() || x.parameters[0].tensor.info().rank() > 0) {
      return SetRange(range, 3, x.value.tensor.type() != kUint8);
    }
    range->mutable_min()->set_name(x.parameters[0].name);
    range->mutable_max()->set_name(x.parameters[1].name);
  }

  template <typename Call>
  void FinishFused(Call& call, const Geometry& geometry, bool requantizes) {
    const DataType type = requantizes && choices_.OneIn(2) ? kInt32 : kFloat32;
    builder_.Set(call.mutable_bias(), Random(type, {geometry.weights[0]}));
    if (requantizes) call.mutable_output_range()->set_max(choices_.Pick({6.0F, 1.7F}));
    Keep();
  }

  void FusedMatMul() {
    const bool transposes_a = choices_.OneIn(4);
    const Geometry geometry =
        Choose(kUint8, transposes_a ? Permutation{1, 0} : Permutation{0, 1}, false);
    using Op = v1::Operation;
    constexpr std::array kForms = {
        &Op::mutable_quantized_mat_mul_with_bias, &Op::mutable_quantized_mat_mul_with_bias_and_relu,
        &Op::mutable_quantized_mat_mul_with_bias_and_dequantize,
        &Op::mutable_quantized_mat_mul_with_bias_and_requantize,
        &Op::mutable_quantized_mat_mul_with_bias_and_relu_and_requantize};
    const int64_t form = choices_.Int(0, 4);
    v1::FusedMatMul& call = *(builder_.Next().*kForms[form])();
    call.set_transpose_a(transposes_a);
    call.set_transpose_b(choices_.OneIn(3));
    call.set_input_quant_mode(choices_.Pick({v1::RANGE_MODE_SCALED, v1::RANGE_MODE_MIN_FIRST}));
    Read(call.mutable_a(), geometry.x);
    SetWeights(call.mutable_b(), geometry, kInt8,
               call.transpose_b() ? geometry.weights : Stored(geometry.weights, {1, 0}));
    SetRangeOf(call.mutable_a_range(), geometry.x);
    SetRange(call.mutable_b_range(), 127 * Gain(geometry), true);
    FinishFused(call, geometry, form >= 3);
  }

  void FusedConv() {
    using Op = v1::Operation;
    constexpr std::array kForms = {
        &Op::mutable_quantized_conv2d_with_bias_and_requantize,
        &Op::mutable_quantized_conv2d_with_bias_and_relu_and_requantize,
        &Op::mutable_quantized_conv2d_with_bias,
        &Op::mutable_quantized_conv2d_with_bias_and_relu,
        &Op::mutable_quantized_conv2d_with_bias_sum_and_relu,
        &Op::mutable_quantized_conv2d_with_bias_sum_and_relu_and_requantize,
        &Op::mutable_quantized_conv2d_with_bias_signed_sum_and_relu_and_requantize};
    const int64_t form = choices_.Int(0, 6);
    const bool has_summand = form >= 4;
    const Geometry geometry = Choose(has_summand ? kUint8 : EightBit(), {0, 3, 1, 2});
    const int64_t channels = geometry.weights[0];
    v1::FusedConv2D& call = *(builder_.Next().*kForms[form])();
    Read(call.mutable_input(), geometry.x);
    SetWeights(call.mutable_filter(), geometry, kInt8, Stored(geometry.weights, {3, 2, 0, 1}));
    SetRangeOf(call.mutable_input_range(), geometry.x);
    SetRange(call.mutable_filter_range(), 127 * Gain(geometry), true,
             choices_.OneIn(2) ? Shape{channels} : Shape());
    const Shape& strides = geometry.strides;
    Assign(call.mutable_strides(), Shape{1, strides[0], strides[1], 1});
    Assign(call.mutable_dilations(), Shape{1, geometry.dilations[0], geometry.dilations[1], 1});
    call.set_padding(has_summand || choices_.OneIn(2) ? v1::PADDING_SAME : v1::PADDING_VALID);
    if (has_summand) {
      const Shape& x = geometry.x.value.tensor.shape();
      const Result summand =
          Summand(std::array{kFloat32, kUint8, kInt8}[form - 4],
                  {x[0], CeilDiv(x[1], strides[0]), CeilDiv(x[2], strides[1]), channels}, {});
      Read(call.mutable_summand(), summand);
      if (form > 4) SetRangeOf(call.mutable_summand_range(), summand);
    } else if (choices_.OneIn(2)) {
      const Shape& pads = geometry.pads;
      Assign(call.mutable_padding_list(), Shape{0, 0, pads[0], pads[1], pads[2], pads[3], 0, 0});
    }
    FinishFused(call, geometry, form < 2 || form > 4);
  }

  // From the latest result to float32, if it is not, and from there to 8 bits.
  void Convert() {
    Result x = results_.empty() ? NewInput(kFloat32, {2, Channels()}) : results_.back();
    const DataType type = x.value.tensor.type();
    if (type != kFloat32) {
      const int64_t family = choices_.Int(0, type == kUint8 ? 1 : 2);
      const double scale = type == kInt32 ? 1e-4 : 0.02;
      v1::Operation& operation = builder_.Next();
      if (family == 0) {
        auto& call = *operation.mutable_dequantize_linear();
        Read(call.mutable_x(), x);
        builder_.Set(call.mutable_scale(), PowersOfTwo(scale, {}));
        if (type != kInt32) builder_.Set(call.mutable_zero_point(), Random(type, {}));
      } else if (family == 1) {
        auto& call = *operation.mutable_dequantize();
        Read(call.mutable_input(), x);
        SetRangeOf(call.mutable_range(), x);
        call.set_mode(AnyMode());
      } else {
        auto& call = *operation.mutable_uniform_dequantize();
        Read(call.mutable_input(), x);
        SetUniformFor(call.mutable_quantization(), scale, x.value.tensor.shape(), 1);
      }
      x = Keep();
      if (refused_ || choices_.OneIn(4)) return;
    }
    Quantize(x);
  }

  void Quantize(const Result& x) {
    const int64_t family = choices_.Int(0, 3);
    const DataType type = EightBit();
    v1::Operation& operation = builder_.Next();
    if (family == 0) {
      auto& call = *operation.mutable_quantize_linear();
      Read(call.mutable_x(), x);
      builder_.Set(call.mutable_scale(), PowersOfTwo(0.02, {}));
      builder_.Set(call.mutable_zero_point(), Random(type, {}));
    } else if (family == 1) {
      Read(operation.mutable_dynamic_quantize_linear()->mutable_x(), x);
    } else if (family == 2) {
      auto& call = *operation.mutable_quantize_v2();
      Read(call.mutable_input(), x);
      SetRange(call.mutable_range(), 3, true);
      call.set_output_type(EncodeType(type));
      call.set_mode(AnyMode());
    } else {
      auto& call = *operation.mutable_uniform_quantize();
      Read(call.mutable_input(), x);
      SetUniformFor(call.mutable_quantization(), 0.02, x.value.tensor.shape(), 1);
      call.set_output_type(v1::DATA_TYPE_INT8);
    }
    Keep();
  }

  v1::RangeMode AnyMode() {
    return choices_.Pick(
        {v1::RANGE_MODE_SCALED, v1::RANGE_MODE_MIN_FIRST, v1::RANGE_MODE_MIN_COMBINED});
  }

  Choices& choices_;
  ProgramBuilder builder_;
  std::vector<Result> results_;
  std::set<std::string> read_;
  // The shape and seed of each product's weights.
  std::vector<std::pair<Shape, int64_t>> weights_;
  bool refused_ = false;
};

}  // namespace

ProgramCase GenerateProgram(Choices& choices) { return Generator(choices).Generate(); }

}  // namespace octavo::testing
