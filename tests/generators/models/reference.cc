#include "tests/generators/models/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/log/check.h"
#include "graph/type_code.h"

namespace octavo::testing {
namespace {

using enum DataType;

// Vector code approximates erf, tanh and the sigmoid, whose results are at most 1, to 16 roundings.
constexpr double kFunctionError = 0x1p-20;

Enclosure Real(float value) { return Enclosure::Real(value); }

// A list of parameters, shaped to broadcast along `axis` of `x`.
Enclosure Along(const Enclosure& list, const Enclosure& x, int64_t axis) {
  if (list.elements.size() == 1) return list.As({});
  Shape shape(x.rank() - x.Axis(axis), 1);
  shape[0] = std::ssize(list.elements);
  RequireValid(shape[0] == x.shape[x.Axis(axis)], "one parameter for each index");
  return list.As(shape);
}

// Input `data` less its zero point, if it has one.
Enclosure Centred(const Operation& in, size_t data, size_t zero_point, int64_t axis) {
  const Enclosure wide = Cast(in[data], kInt32);
  return in.has(zero_point) ? wide - Along(in[zero_point], wide, axis) : wide;
}

// Input `first`, which its scale and zero point follow.
Enclosure Dequantize(const Operation& in, size_t first, int64_t axis = 1) {
  Enclosure x = Cast(Centred(in, first, first + 2, axis), kFloat32);
  x = x * Along(in[first + 1], x, axis);
  x.dequantized = IsEightBit(in[first].type);
  return x;
}

Enclosure Quantize(const Enclosure& x, const Enclosure& scale, const Enclosure& zero_point) {
  const double least = zero_point.type == kInt8 ? -128 : zero_point.type == kInt16 ? -32768 : 0;
  const double most = least + (IsEightBit(zero_point.type) ? 255 : 65535);
  Enclosure steps = Rising(x / scale, [](double value) { return std::nearbyint(value); }, 0);
  steps.type = zero_point.type;
  steps = steps + zero_point;
  for (Interval& step : steps.elements) {
    step = Interval::Of(std::clamp(step.low, least, most), std::clamp(step.high, least, most));
  }
  steps.grain = 1;
  return steps;
}

// To the scale that is input `first`, and the zero point after it.
Enclosure Quantize(const Enclosure& x, const Operation& in, size_t first) {
  return Quantize(x, in[first].As({}), in[first + 1].As({}));
}

std::vector<Enclosure> QuantizeDynamically(const Enclosure& x) {
  Enclosure least = Enclosure::Make(kFloat32, {}, x.grain);
  Enclosure most = least;
  for (const Interval& element : x.elements) {
    Interval& min = least.elements[0];
    Interval& max = most.elements[0];
    min = Interval::Of(std::min(min.low, element.low), std::min(min.high, element.high));
    max = Interval::Of(std::max(max.low, element.low), std::max(max.high, element.high));
  }
  const Enclosure width = most - least;
  // ONNX would divide by zero; onnxruntime takes 1.
  const Enclosure scale = width.elements[0].high == 0 ? Real(1) : width / Real(255);
  RequireDefined(scale.elements[0].low > 1e-18, "the scale may be subnormal");
  const Enclosure zero_point = Quantize(Real(0) - least, scale, Enclosure::Make(kUint8, {}));
  return {Quantize(x, scale, zero_point), scale, zero_point};
}

Enclosure Sigmoid(const Enclosure& x) {
  return Rising(x, [](double value) { return 1 / (1 + std::exp(-value)); }, kFunctionError);
}

Enclosure Erf(const Enclosure& x) {
  return Rising(x, [](double value) { return std::erf(value); }, kFunctionError);
}

Enclosure Sqrt(const Enclosure& x) {
  return Rising(x, [](double value) { return std::sqrt(std::max(value, 0.0)); }, 0).Rounded(2);
}

Enclosure Square(const Enclosure& x) { return Max(x * x, Real(0)); }

Enclosure LeakyRelu(const Operation& in, const Enclosure& x) {
  return Max(x, Real(0)) + Min(x, Real(0)) * Real(in.Attribute("alpha", 0.01F));
}

Enclosure GlobalAveragePool(const Enclosure& x) {
  RequireDefined(x.rank() > 2, "there are no spatial axes");
  const Permutation axes = IdentityPermutation(x.rank());
  return ReduceMean(x, {axes.begin() + 2, axes.end()});
}

Enclosure Compare(const Operation& in) {
  Enclosure result = in[0] - in[1];
  const Shape differences = result.Ints();
  for (size_t i = 0; i < differences.size(); ++i) {
    const bool holds = in.node.type == "Equal" ? differences[i] == 0 : differences[i] <= 0;
    result.elements[i] = holds ? Interval::Of(1, 1) : Interval();
  }
  result.type = kBool;
  return result;
}

Enclosure Reduce(const Operation& in, Enclosure (*reduce)(const Enclosure&, const Shape&)) {
  Enclosure kept = reduce(in[0], in[1].Ints());
  if (in.Int("keepdims", 1) != 0) return kept;
  Shape shape = kept.shape;
  for (const int64_t axis : in[1].Ints()) shape[kept.Axis(axis)] = -1;
  std::erase(shape, -1);
  return kept.As(shape);
}

// Over the last axis.
Enclosure LayerNormalization(const Operation& in) {
  RequireDefined(in[0].rank() > 0 && in[0].shape.back() == in[1].shape[0], "one scale per column");
  const Enclosure centred = in[0] - ReduceMean(in[0], {-1});
  const Enclosure variance = ReduceMean(Square(centred), {-1});
  return centred / Sqrt(variance + Real(in.Attribute("epsilon", 1e-5F))) * in[1] + in[2];
}

// A side of Gemm, whose attribute `transposed` says how it is stored.
Enclosure Matrix(const Operation& in, const Enclosure& x, std::string_view transposed) {
  RequireDefined(x.rank() == 2, "Gemm takes matrices");
  return in.Int(transposed, 0) != 0 ? Transpose(x, {1, 0}) : x;
}

std::optional<Enclosure> EvaluatePlain(const Operation& in) {
  const std::string& type = in.node.type;
  const Enclosure& x = in[0];
  if (type == "Add") return x + in[1];
  if (type == "Sub") return x - in[1];
  if (type == "Mul") return x * in[1];
  if (type == "Div") return x / in[1];
  if (type == "Min") return Min(x, in[1]);
  if (type == "Max") return Max(x, in[1]);
  // Only to the power of 2.
  if (type == "Pow") return Square(x);
  if (type == "Sqrt") return Sqrt(x);
  if (type == "Relu") return Max(x, Real(0));
  if (type == "LeakyRelu") return LeakyRelu(in, x);
  if (type == "Sigmoid") return Sigmoid(x);
  if (type == "Erf") return Erf(x);
  if (type == "Tanh") return Rising(x, [](double v) { return std::tanh(v); }, kFunctionError);
  if (type == "Gelu") return x * (Erf(x / Real(std::numbers::sqrt2_v<float>)) + Real(1)) / Real(2);
  if (type == "HardSwish") return x * Min(Max(x / Real(6) + Real(0.5), Real(0)), Real(1));
  if (type == "Equal" || type == "LessOrEqual") return Compare(in);
  if (type == "Cast") return Cast(x, *TypeFromCode(in.Int("to", 0)));
  if (type == "Softmax") return Softmax(x, in.Int("axis", -1));
  if (type == "LayerNormalization") return LayerNormalization(in);
  if (type == "ReduceSum") return Reduce(in, ReduceSum);
  if (type == "ReduceMean") return Reduce(in, ReduceMean);
  if (type == "ReduceMax") return Reduce(in, ReduceMax);
  if (type == "MaxPool") return MaxPool(in, x);
  if (type == "AveragePool") return AveragePool(in, x);
  if (type == "GlobalAveragePool") return GlobalAveragePool(x);
  if (type == "Clip") {
    const Enclosure raised = in.has(1) ? Max(x, in[1]) : x.As(x.shape);
    return in.has(2) ? Min(raised, in[2]) : raised;
  }

  const bool exact = in.fused && x.dequantized && in.has(1) && in[1].dequantized;
  if (type == "MatMul") return MatMul(x, in[1], exact);
  if (type == "Conv") {
    const Enclosure sums = Conv(in, x, in[1], exact);
    return in.has(2) ? sums + Along(in[2], sums, 1) : sums;
  }
  if (type == "Gemm") {
    const Enclosure sums = MatMul(Matrix(in, x, "transA"), Matrix(in, in[1], "transB"), exact) *
                           Real(in.Attribute("alpha", 1.0F));
    return in.has(2) ? sums + in[2] : sums;
  }
  return std::nullopt;
}

// Integer sums, plus input `bias`, times the input's scale and that of each channel.
Enclosure Scaled(Enclosure sums, const Operation& in, size_t bias, const Enclosure& input_scale,
                 const Enclosure& scales, int64_t axis) {
  if (in.has(bias)) sums = sums + Along(in[bias], sums, axis);
  return Cast(sums, kFloat32) * input_scale.As({}) * Along(scales, sums, axis);
}

std::optional<Enclosure> EvaluateQuantized(const Operation& in) {
  const std::string& type = in.node.type;
  if (type == "QuantizeLinear") return Quantize(in[0], in, 1);
  if (type == "DequantizeLinear") return Dequantize(in, 0, in.Int("axis", 1));
  if (type == "ConvInteger") return Conv(in, Centred(in, 0, 2, 0), Centred(in, 1, 3, 0), true);
  if (type == "MatMulInteger") return MatMul(Centred(in, 0, 2, 0), Centred(in, 1, 3, -1), true);
  if (type == "QLinearConv") {
    const Enclosure sums = Conv(in, Centred(in, 0, 2, 0), Centred(in, 3, 5, 0), true);
    return Quantize(Scaled(sums, in, 8, in[1], in[4], 1), in, 6);
  }
  if (type == "QLinearMatMul") {
    const Enclosure sums = MatMul(Centred(in, 0, 2, 0), Centred(in, 3, 5, -1), true);
    return Quantize(Scaled(sums, in, 8, in[1], in[4], -1), in, 6);
  }
  if (type == "QGemm") {
    const Enclosure weights = Centred(in, 3, 5, 1 - in.Int("transB", 0));
    const Enclosure sums =
        MatMul(Matrix(in, Centred(in, 0, 2, 0), "transA"), Matrix(in, weights, "transB"), true);
    const Enclosure real =
        Scaled(sums, in, 6, in[1], in[4], -1) * Real(in.Attribute("alpha", 1.0F));
    return in.has(7) ? Quantize(real, in, 7) : real;
  }
  if (type == "MatMulIntegerToFloat") {
    const Enclosure sums = MatMul(Centred(in, 0, 4, 0), Centred(in, 1, 5, -1), true);
    const Enclosure real = Scaled(sums, in, 7, in[2], in[3], -1);
    return in.has(6) ? real + in[6] : real;
  }
  if (type == "DynamicQuantizeMatMul") {
    const std::vector<Enclosure> x = QuantizeDynamically(in[0]);
    const Enclosure sums = MatMul(Cast(x[0], kInt32) - x[2], Centred(in, 1, 3, -1), true);
    const Enclosure real = Scaled(sums, in, 5, x[1], in[2], -1);
    return in.has(4) ? real + in[4] : real;
  }
  if (type == "QLinearAdd") return Quantize(Dequantize(in, 0) + Dequantize(in, 3), in, 6);
  if (type == "QLinearMul") return Quantize(Dequantize(in, 0) * Dequantize(in, 3), in, 6);
  if (type == "QLinearSigmoid") return Quantize(Sigmoid(Dequantize(in, 0)), in, 3);
  if (type == "QLinearLeakyRelu") return Quantize(LeakyRelu(in, Dequantize(in, 0)), in, 3);
  if (type == "QLinearAveragePool") return Quantize(AveragePool(in, Dequantize(in, 0)), in, 3);
  if (type == "QLinearGlobalAveragePool") {
    return Quantize(GlobalAveragePool(Dequantize(in, 0)), in, 3);
  }
  if (type == "QLinearConcat") {
    const Enclosure first = Dequantize(in, 2);
    const Enclosure second = Dequantize(in, 5);
    return Quantize(Concat({&first, &second}, in.Int("axis", 0)), in, 0);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Enclosure> Evaluate(const Operation& operation) {
  if (operation.node.type == "DynamicQuantizeLinear") return QuantizeDynamically(operation[0]);
  std::optional<Enclosure> result = EvaluateQuantized(operation);
  if (!result) result = EvaluatePlain(operation);
  if (!result) result = EvaluateMove(operation);
  CHECK(result) << "the reference lacks " << operation.node.type;
  for (const Interval& x : result->elements) {
    // Masks are made of the lowest float and of minus infinity.
    RequireDefined(x.low <= x.high && x.high < 1e30 && (x.high < -1e30 || x.low > -1e30),
                   "a value may overflow");
  }
  std::vector<Enclosure> results;
  results.push_back(*std::move(result));
  return results;
}

}  // namespace octavo::testing
