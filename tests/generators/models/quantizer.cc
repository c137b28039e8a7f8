#include "tests/generators/models/quantizer.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace octavo::testing {
namespace {

using enum DataType;

bool IsAmong(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, type) != types.end();
}

int64_t Channels(const Product& product) {
  if (product.conv) return product.weights[0];
  return product.weights.size() > 1 ? product.weights.back() : 1;
}

// The terms of each sum.
int64_t Depth(const Product& product) {
  if (product.conv) return ElementCount(product.weights) / product.weights[0];
  return product.weights[std::max<size_t>(product.weights.size(), 2) - 2];
}

bool Transposes(const AttributeMap* gemm) { return gemm != nullptr && gemm->contains("transB"); }

Shape StoredShape(const Product& product, bool transposed) {
  return transposed ? Shape{product.weights[1], product.weights[0]} : product.weights;
}

}  // namespace

struct Quantizer::Weights {
  Id bytes;
  Id zero_point;
  // kNone if leaving the zero point out says the same.
  Id optional_zero_point;
  Tensor scales;
};

Quantizer::Quantizer(Choices& choices, ModelBuilder& builder)
    : choices_(choices), builder_(builder), dyadic_(choices.OneIn(3)) {}

Fill Quantizer::Reals(double limit) {
  return {choices_.Int(0, 15), -limit, limit, dyadic_ ? Step(limit / 16) : 0};
}

float Quantizer::Step(double wanted) {
  return static_cast<float>(dyadic_ ? std::exp2(std::round(std::log2(wanted))) : wanted);
}

Quantizer::Quantized Quantizer::Calibrate(Interval range) {
  const DataType type =
      form == Form::kQdq && choices_.OneIn(24) ? kInt16 : choices_.Pick({kUint8, kInt8});
  if (type != kUint8 && choices_.OneIn(2)) range = Interval::Of(-range.largest(), range.largest());
  const double width = std::max(range.high - range.low, 1e-3);
  const double steps = IsEightBit(type) ? 255 : 4095;
  // Unrelated factors, since a range of 255 whole steps would put many values on ties.
  const float step = Step(width / steps * choices_.Pick({1.013, 1.071, 0.617, 1.93}));
  double zero = std::round(-range.low / width * steps) - (type == kUint8 ? 0 : 128);
  if (choices_.OneIn(8))
    zero = static_cast<double>(choices_.Int(0, 255) - (type == kUint8 ? 0 : 128));
  return {kNone, builder_.Real(step), builder_.Constant(Fill{0, zero, zero}(type, {})), step};
}

Quantizer::Quantized Quantizer::Quantize(Id x, Quantized format) {
  format.bytes = builder_.Add("QuantizeLinear", {x, format.scale, format.zero_point});
  return format;
}

Quantizer::Quantized Quantizer::Quantize(Id x) {
  const auto source = sources_.find(x);
  const bool reuses = source != sources_.end() && !choices_.OneIn(12) &&
                      (form == Form::kQdq || IsEightBit(builder_.type(source->second.bytes)));
  return reuses ? source->second : Quantize(x, Calibrate(builder_.RangeOf(x)));
}

Id Quantizer::Dequantize(const Quantized& x) {
  const Id real = builder_.Add("DequantizeLinear", {x.bytes, x.scale, x.zero_point});
  sources_.emplace(real, x);
  return real;
}

Id Quantizer::MaybeRequantize(Id x) {
  return choices_.OneIn(3) ? x : Dequantize(Quantize(x, Calibrate(builder_.RangeOf(x))));
}

Id Quantizer::QuantizedInput(const Shape& sizes) {
  const DataType type = choices_.Pick({kUint8, kInt8});
  const float step = Step(0.0171);
  return Dequantize({builder_.Input(type, sizes, Fill::Bytes(choices_.Int(0, 7))),
                     builder_.Real(step),
                     builder_.Constant(Fill::Bytes(choices_.Int(0, 255))(type, {})), step});
}

Id Quantizer::Stored(Id x) const { return sources_.contains(x) ? sources_.at(x).bytes : x; }

Id Quantizer::Apply(const std::string& type, Ids inputs, const AttributeMap& attributes,
                    size_t data) {
  if (form == Form::kFloat || form == Form::kDynamic) return builder_.Add(type, inputs, attributes);
  const Id first = inputs[0];
  const bool selects = IsAmong(type, {"MaxPool", "Transpose", "Reshape", "Flatten", "Squeeze",
                                      "Unsqueeze", "Slice", "Gather", "Resize", "Tile"});
  if (form == Form::kQdq) {
    for (size_t i = 0; i < data; ++i) {
      // Quantizers leave a product's result in float until after its activation.
      if (!sources_.contains(inputs[i]) && choices_.OneIn(2))
        inputs[i] = MaybeRequantize(inputs[i]);
    }
    const Id result = builder_.Add(type, inputs, attributes);
    const bool keeps_format = selects || IsAmong(type, {"Relu", "Clip", "Concat", "AveragePool"});
    if (keeps_format && sources_.contains(inputs[0]) && choices_.OneIn(2)) {
      return Dequantize(Quantize(result, sources_.at(inputs[0])));
    }
    return MaybeRequantize(result);
  }

  if (selects) {
    Quantized x = Quantize(first);
    inputs[0] = x.bytes;
    x.bytes = builder_.Add(type, inputs, attributes);
    return Dequantize(x);
  }
  const Id real = builder_.Add(type, inputs, attributes);
  if (attributes.contains("dilations") ||
      !IsAmong(type, {"Add", "Mul", "MatMul", "Concat", "Sigmoid", "LeakyRelu", "AveragePool",
                      "GlobalAveragePool"})) {
    return real;
  }
  Ids operands;
  for (const Id input : inputs) {
    const Quantized x = Quantize(input);
    operands.insert(operands.end(), {x.bytes, x.scale, x.zero_point});
  }
  Quantized y = Calibrate(builder_.RangeOf(real));
  operands.insert(type == "Concat" ? operands.begin() : operands.end(), {y.scale, y.zero_point});
  y.bytes = builder_.Add("QLinear" + type, operands, attributes);
  return Dequantize(y);
}

// A constant, or now and then an input.
Id Quantizer::Parameter(DataType type, const Shape& shape, const Fill& fill) {
  return choices_.OneIn(16) ? builder_.Input(type, shape, fill)
                            : builder_.Constant(fill(type, shape));
}

Quantizer::Weights Quantizer::MakeWeights(const Product& product, bool transposed) {
  const bool has_list = product.per_channel && (product.conv || product.weights.size() == 2);
  const Shape list = has_list ? Shape{Channels(product)} : Shape();
  const double middle = product.type == kUint8 ? 128 : 0;
  const double reach = product.symmetric ? 0 : product.seed % 2 == 0 ? 9 : 127;
  const Id zero_point =
      builder_.Constant(Fill{product.seed, middle - reach, middle + reach}(product.type, list));

  // Keeps results about as large as inputs.
  const double typical = 1 / (60 * std::sqrt(static_cast<double>(Depth(product))));
  Tensor scales = Fill{product.seed, typical / 2, typical * 1.5}(kFloat32, list);
  for (float& scale : std::span(scales.mutable_data<float>(), scales.count())) scale = Step(scale);
  return {Parameter(product.type, StoredShape(product, transposed), Fill::Bytes(product.seed)),
          zero_point, middle == 0 && reach == 0 ? kNone : zero_point, scales};
}

Id Quantizer::IntegerBias(const Product& product) {
  if (choices_.OneIn(3)) return kNone;
  return Parameter(kInt32, {Channels(product)}, {product.seed, -9000, 9000});
}

Id Quantizer::RealBias(const Product& product) {
  return choices_.OneIn(3) ? kNone : Parameter(kFloat32, {Channels(product)}, Reals(1));
}

Id Quantizer::FloatProduct(Id x, Id weights, Id bias, const Product& product,
                           const AttributeMap* gemm) {
  if (product.conv) return builder_.Add("Conv", {x, weights, bias}, *product.conv);
  if (gemm != nullptr) return builder_.Add("Gemm", {x, weights, bias}, *gemm);
  const Id sums = builder_.Add("MatMul", {x, weights});
  if (bias == kNone) return sums;
  return form == Form::kQdq && choices_.OneIn(2)
             ? Apply("Add", {MaybeRequantize(sums), bias}, {}, 2)
             : builder_.Add("Add", {bias, sums});
}

Id Quantizer::QdqProduct(Id x, const Product& product, const AttributeMap* gemm) {
  const Quantized input = Quantize(x);
  const Weights stored = MakeWeights(product, Transposes(gemm));
  const int64_t axis = product.conv || Transposes(gemm) ? 0 : 1;
  const Id weights =
      builder_.Add("DequantizeLinear",
                   {stored.bytes, builder_.Constant(stored.scales), stored.optional_zero_point},
                   {{"axis", axis}});
  const bool is_real = choices_.OneIn(3);
  Id bias = is_real ? RealBias(product) : IntegerBias(product);
  if (!is_real && bias != kNone) {
    // Nearly always in the units of the sums.
    std::vector<float> units = stored.scales.ToFloats();
    const float factor = choices_.OneIn(8) ? input.step / 2 : input.step;
    for (float& unit : units) unit *= factor;
    bias = builder_.Add("DequantizeLinear",
                        {bias, builder_.Constant(Tensor::Of(stored.scales.shape(), units))},
                        {{"axis", int64_t{0}}});
  }
  const Id real = Stored(x) == input.bytes && choices_.OneIn(2) ? x : Dequantize(input);
  return MaybeRequantize(FloatProduct(real, weights, bias, product, gemm));
}

Id Quantizer::OperatorProduct(Id x, const Product& product, const AttributeMap* gemm) {
  const Quantized input = Quantize(x);
  const Weights weights = MakeWeights(product, Transposes(gemm));
  Ids operands = {input.bytes,
                  input.scale,
                  input.zero_point,
                  weights.bytes,
                  builder_.Constant(weights.scales),
                  weights.zero_point};
  const Id bias = product.conv || gemm != nullptr ? IntegerBias(product) : kNone;
  // The weights' scales keep the range of the result near that of the input, on both sides of zero.
  const double reach = builder_.RangeOf(x).largest();
  Quantized y = Calibrate(Interval::Of(-reach, reach));
  if (gemm != nullptr) {
    operands.push_back(bias);
    if (choices_.OneIn(3)) return builder_.Add("QGemm", operands, *gemm);
    operands.insert(operands.end(), {y.scale, y.zero_point});
    y.bytes = builder_.Add("QGemm", operands, *gemm);
  } else {
    operands.insert(operands.end(), {y.scale, y.zero_point, bias});
    y.bytes = product.conv ? builder_.Add("QLinearConv", operands, *product.conv)
                           : builder_.Add("QLinearMatMul", operands);
  }
  return Dequantize(y);
}

Id Quantizer::DynamicProduct(Id x, const Product& product) {
  const Weights weights = MakeWeights(product, false);
  const Id zero_point = weights.optional_zero_point;
  const Id bias = RealBias(product);
  const int64_t spelling = product.conv || product.weights.size() != 2 ? 0 : choices_.Int(0, 3);
  if (spelling == 3) {
    return builder_.Add("DynamicQuantizeMatMul",
                        {x, weights.bytes, builder_.Constant(weights.scales), zero_point, bias});
  }

  Quantized input{};
  if (sources_.contains(x) || choices_.OneIn(8)) {
    input = Quantize(x);
  } else {
    if (!dynamic_.contains(x)) dynamic_[x] = builder_.Add("DynamicQuantizeLinear", {x});
    input = {dynamic_[x], dynamic_[x] + 1, dynamic_[x] + 2};
    if (choices_.OneIn(3)) builder_.Output(input.bytes);
  }
  if (spelling == 2) {
    return builder_.Add("MatMulIntegerToFloat",
                        {input.bytes, weights.bytes, input.scale, builder_.Constant(weights.scales),
                         input.zero_point, zero_point, bias});
  }
  const Ids operands = {input.bytes, weights.bytes, input.zero_point, zero_point};
  const Id sums = product.conv ? builder_.Add("ConvInteger", operands, *product.conv)
                               : builder_.Add("MatMulInteger", operands);
  if (choices_.OneIn(6)) builder_.Output(sums);
  Shape by_channel(product.conv ? product.weights.size() - 1 : 1, 1);
  by_channel[0] = Channels(product);
  const bool has_list = !weights.scales.shape().empty();
  const Id scales = builder_.Add(
      "Mul",
      {input.scale, builder_.Constant(weights.scales.Reshaped(has_list ? by_channel : Shape()))});
  const Id real = builder_.Add("Mul", {builder_.CastTo(sums, kFloat32), scales});
  if (bias == kNone) return real;
  return builder_.Add("Add", {real, builder_.Add("Reshape", {bias, builder_.List(by_channel)})});
}

Id Quantizer::Multiply(Id x, const Product& product) {
  if (form == Form::kDynamic) return DynamicProduct(x, product);
  AttributeMap attributes;
  const AttributeMap* gemm = nullptr;
  if (!product.conv && product.weights.size() == 2 && builder_.rank(x) == 2 && choices_.OneIn(2)) {
    gemm = &attributes;
    if (choices_.OneIn(2)) attributes["transB"] = int64_t{1};
    if (choices_.OneIn(6)) attributes["alpha"] = 0.5F;
  }
  if (form == Form::kQdq) return QdqProduct(x, product, gemm);
  if (form == Form::kOperator) return OperatorProduct(x, product, gemm);
  Fill fill = Reals(2 / std::sqrt(static_cast<double>(Depth(product))));
  fill.seed = product.seed;
  // Often the same bytes at any depth.
  if (product.symmetric) fill = {product.seed, -0.5, 0.5, dyadic_ ? 0.125 : 0};
  const Id weights = Parameter(kFloat32, StoredShape(product, Transposes(gemm)), fill);
  return FloatProduct(x, weights, RealBias(product), product, gemm);
}

}  // namespace octavo::testing
