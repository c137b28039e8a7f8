#include "kernels/reference/pool.h"

#include "graph/ops/average_pool.h"
#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

Shape InputShape(Random& random, const WindowCase& window) {
  return Join({random.Int(1, 2), random.Pick({1, 3, 8, 19, 67})}, window.spatial);
}

// The float32 tensor of each element's `convert`.
Tensor Map(const Tensor& tensor, const std::function<float(float)>& convert) {
  std::vector<float> values = tensor.ToFloats();
  for (float& value : values) value = convert(value);
  return Tensor::Of(tensor.shape(), values);
}

Tensor AsFloats(const Tensor& tensor) { return Tensor::Of(tensor.shape(), tensor.ToFloats()); }

Tensor RunQuantized(const OpPtr& pool, const Tensor& input, Quantization in, Quantization out) {
  TestGraph test;
  const ValueId value = test.Input(input);
  test.Output(test.graph.AddNode(QuantizedAveragePool(*pool, in, out), {value}, "pool").front());
  return OnlyOutput(test);
}

TEST(MaxPool, MatchesTheReference) {
  Random random(1);
  for (int round = 0; round < 150; ++round) {
    const WindowCase window = RandomWindow(random, random.OneIn(2));
    const Shape shape = InputShape(random, window);
    const DataType type = random.Pick({DataType::kFloat32, DataType::kUint8, DataType::kInt8});
    const Tensor input = IsFloat(type) ? Floats(random, shape) : random.EightBit({type, shape});
    const Clamp range{IsFloat(type) ? Clamp().min : Quantization{type}.min()};
    ASSERT_EQ(AsFloats(Apply("MaxPool", {input}, window.attributes)),
              Map(reference::MaxPool(input, window.window),
                  [&](float value) { return range.Apply(value); }))
        << "round " << round;
  }
}

TEST(MaxPool, GivesIndicesInEitherStorageOrder) {
  const Tensor input = Tensor::Of<float>({1, 2, 2, 3}, {1, 9, 2, 3, 4, 5, 1, 1, 1, 7, 1, 8});
  const auto indices = [&](int64_t order) {
    return RunOperator({.type = "MaxPool",
                        .attributes = {{"kernel_shape", Shape{2, 2}}, {"storage_order", order}},
                        .outputs = 2},
                       {input})
        ->back();
  };
  EXPECT_EQ(indices(0), Tensor::Of<int64_t>({1, 2, 1, 2}, {1, 1, 9, 11}));
  EXPECT_EQ(indices(1), Tensor::Of<int64_t>({1, 2, 1, 2}, {2, 2, 7, 11}));
}

TEST(AveragePool, MatchesTheReference) {
  Random random(2);
  for (int round = 0; round < 150; ++round) {
    WindowCase window = RandomWindow(random, random.OneIn(2));
    const int64_t counts_padding = random.Int(0, 1);
    window.attributes["count_include_pad"] = counts_padding;
    const Tensor input = Floats(random, InputShape(random, window));
    ASSERT_TRUE(Near(Apply("AveragePool", {input}, window.attributes),
                     reference::AveragePool(input, window.window, counts_padding != 0), 1e-6))
        << "round " << round;
  }
}

TEST(QuantizedAveragePool, RoundsTheRealAverage) {
  Random random(3);
  const auto quantization = [&] {
    Quantization result{random.Pick({DataType::kUint8, DataType::kInt8}), random.Float(0.1, 0.3)};
    result.zero_point = static_cast<int32_t>(random.Int(result.min(), result.max()));
    return result;
  };
  for (int round = 0; round < 150; ++round) {
    WindowCase window = RandomWindow(random, random.OneIn(2));
    const int64_t counts_padding = random.Int(0, 1);
    window.attributes["count_include_pad"] = counts_padding;
    const Quantization in = quantization();
    const Quantization out = quantization();
    const Tensor input = random.EightBit({in.type, InputShape(random, window)});
    const Tensor real = reference::AveragePool(
        Map(input, [&](float value) { return in.Dequantize(static_cast<int32_t>(value)); }),
        window.window, counts_padding != 0);
    const Clamp range(out.min(), out.max());
    const Tensor got = RunQuantized(MakeOp("AveragePool", 1, window.attributes), input, in, out);
    ASSERT_EQ(got.type(), out.type);
    // Half a step, and float32's error on the way there.
    ASSERT_TRUE(Near(
        AsFloats(got),
        Map(real, [&](float value) { return range.Apply(value / out.scale + out.zero_point); }),
        0.501))
        << "round " << round;
  }
}

TEST(QuantizedAveragePool, RoundsTiesToEvenBeforeTheZeroPoint) {
  const Quantization both{.scale = 0.3F, .zero_point = 1};
  EXPECT_EQ(RunQuantized(MakeOp("GlobalAveragePool", 1),
                         Tensor::Of<uint8_t>({1, 3, 2}, {1, 2, 2, 3, 3, 4}), both, both),
            Tensor::Of<uint8_t>({1, 3, 1}, {1, 3, 3}));
}

TEST(QuantizedAveragePool, IsNullForAnotherOp) {
  EXPECT_EQ(QuantizedAveragePool(*MakeOp("GlobalMaxPool", 1), {}, {}), nullptr);
}

TEST(GlobalPool, TakesAnyNumberOfSpatialAxes) {
  const Tensor input = Tensor::Of<float>({1, 2, 1, 2, 1, 2}, {1, 2, 3, 6, -1, -2, -3, -6});
  const Shape shape = {1, 2, 1, 1, 1, 1};
  EXPECT_EQ(Apply("GlobalAveragePool", {input}), Tensor::Of<float>(shape, {3, -3}));
  EXPECT_EQ(Apply("GlobalMaxPool", {input}), Tensor::Of<float>(shape, {6, -1}));
}

TEST(Pool, RefusesBadGeometry) {
  const Tensor input = Tensor::Of<float>({1, 1, 2}, {1, 2});
  EXPECT_TRUE(Fails(RunOperator({.type = "MaxPool"}, {input}), kInvalid, "kernel_shape"));
  EXPECT_TRUE(Fails(
      RunOperator({.type = "AveragePool", .attributes = {{"kernel_shape", Shape{3}}}}, {input}),
      kInvalid, "the kernel spans 3"));
}

}  // namespace
}  // namespace octavo::testing
