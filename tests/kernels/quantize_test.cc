#include "kernels/cpu/quantize.h"

#include <gtest/gtest.h>

#include <limits>

#include "kernels/cpu/quantized_binary.h"
#include "kernels/onednn/isa.h"
#include "tests/kernels/product_case.h"

namespace octavo::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Conversions : public ::testing::Test {
 protected:
  void SetUp() override { onednn::DetectIsa(); }

  Random random_{11};
};

TEST_F(Conversions, QuantizeEqualsTheDefinitionOnTiesAndExtremes) {
  for (int count = 0; count < 200; ++count) {
    const Quantization format = RandomFormat(random_, 0.1);
    std::vector<float> values(count);
    for (float& value : values) {
      value = random_.Pick({random_.Float(-30, 30), (random_.Int(-260, 260) + 0.5F) * format.scale,
                            random_.Pick({kNan, kInfinity, -kInfinity, 3e38F, -0.0F})});
    }
    Tensor bytes = Tensor::Allocate({format.type, {count}});
    cpu::Quantize(values.data(), count, format, bytes.mutable_data());
    const std::vector<int64_t> got = bytes.ToInts();
    for (int i = 0; i < count; ++i) ASSERT_EQ(got[i], format.Quantize(values[i])) << values[i];
  }
}

TEST_F(Conversions, DequantizeEqualsTheDefinition) {
  for (int count = 0; count < 100; ++count) {
    const Quantization format = RandomFormat(random_, 0.1);
    const Tensor bytes = random_.EightBit({format.type, {count}});
    std::vector<float> got(count);
    cpu::Dequantize(bytes.data(), count, format, got.data());
    const std::vector<int64_t> values = bytes.ToInts();
    for (int i = 0; i < count; ++i) ASSERT_EQ(got[i], format.Dequantize(values[i]));
  }
}

TEST_F(Conversions, ADynamicRangeCoversZeroAndIgnoresNan) {
  const auto choose = [](std::vector<float> values) {
    return cpu::ChooseQuantization(values.data(), std::ssize(values));
  };
  EXPECT_EQ(choose({255, 100}), (Quantization{DataType::kUint8, 1, 0}));
  EXPECT_EQ(choose({-510, kNan}), (Quantization{DataType::kUint8, 2, 255}));
  EXPECT_EQ(choose({0, 0}), (Quantization{DataType::kUint8, 1, 0}));
  for (int at = 0; at < 130; ++at) {
    std::vector<float> values(131, kNan);
    values[at] = -55;
    values[at + 1] = 200;
    ASSERT_EQ(choose(values), (Quantization{DataType::kUint8, 1, 55})) << at;
  }
}

TEST_F(Conversions, LookUpFindsEveryEntry) {
  ByteTable table;
  for (uint8_t& entry : table) entry = random_.Int(0, 255);
  std::vector<uint8_t> input(300);
  for (size_t i = 0; i < input.size(); ++i) input[i] = 7 * i;
  std::vector<uint8_t> output(input.size());
  cpu::LookUp(table, input.data(), std::ssize(input), output.data());
  for (size_t i = 0; i < input.size(); ++i) ASSERT_EQ(output[i], table[input[i]]) << i;
}

TEST_F(Conversions, ABinaryEqualsDequantizeOperateQuantize) {
  using Kind = cpu::QuantizedBinary::Kind;
  for (int round = 0; round < 150; ++round) {
    const Shape shape = {random_.Int(1, 3), random_.Int(1, 30), random_.Int(1, 70)};
    const auto thinned = [&] {
      Shape side = shape;
      for (int64_t& size : side) size = random_.OneIn(3) ? 1 : size;
      return side;
    };
    const Shape left_shape = thinned();
    const Shape right_shape = thinned();
    const Shape output_shape = *Broadcast(left_shape, right_shape);
    const cpu::QuantizedBinary binary{random_.Pick({Kind::kAdd, Kind::kSubtract, Kind::kMultiply}),
                                      RandomFormat(random_, 0.02), RandomFormat(random_, 0.02),
                                      random_.Pick<Clamp>({{}, {0, 2.5}}),
                                      RandomFormat(random_, 0.04)};
    const Tensor left = random_.EightBit({binary.left.type, left_shape});
    const Tensor right = random_.EightBit({binary.right.type, right_shape});
    Tensor output = Tensor::Allocate({binary.output.type, output_shape});
    cpu::Combine(binary, {left_shape, right_shape, output_shape}, left.data<uint8_t>(),
                 right.data<uint8_t>(), output.mutable_data<uint8_t>());

    const auto source = [&](const Shape& side, int64_t i) {
      const int64_t line = i / output_shape[2];
      return (line / output_shape[1] % side[0] * side[1] + line % output_shape[1] % side[1]) *
                 side[2] +
             i % output_shape[2] % side[2];
    };
    const std::vector<int64_t> a = left.ToInts();
    const std::vector<int64_t> b = right.ToInts();
    const std::vector<int64_t> got = output.ToInts();
    for (int64_t i = 0; i < output.count(); ++i) {
      const float x = binary.left.Dequantize(a[source(left_shape, i)]);
      const float y = binary.right.Dequantize(b[source(right_shape, i)]);
      const float real = binary.kind == Kind::kAdd        ? x + y
                         : binary.kind == Kind::kSubtract ? x - y
                                                          : x * y;
      ASSERT_EQ(got[i], binary.output.Quantize(binary.clamp.Apply(real))) << round << " " << i;
    }
  }
}

}  // namespace
}  // namespace octavo::testing
