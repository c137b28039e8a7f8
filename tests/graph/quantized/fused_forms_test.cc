// Quantized patterns that become steps of their own kind.

#include <gmock/gmock.h>

#include "tests/graph/quantized/qdq_graph.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

class FusedForms : public ::testing::TestWithParam<uint32_t> {
 protected:
  ValueId Heads(const Shape& shape, Shape order, const Quantization& format) {
    const ValueId bytes = g_.Input(g_.random.EightBit({format.type, shape}));
    return g_.Add("Transpose", {g_.Dequantize(bytes, format)}, {{"perm", std::move(order)}});
  }

  // With a scale of a power of two, so that float32 computes it exactly if the sums are small.
  ValueId Wide(const Shape& shape, int32_t reach) {
    const DataType type = g_.random.Pick({DataType::kUint16, DataType::kInt16});
    const int32_t least = type == DataType::kInt16 ? INT16_MIN : 0;
    const auto zero = static_cast<int32_t>(least + g_.random.Int(reach, UINT16_MAX - reach));
    return g_.Dequantize(g_.Input(g_.random.Uniform({type, shape}, zero - reach, zero + reach)),
                         {type, 0.5, zero});
  }

  ValueId WholeWeights(const Shape& shape) {
    const Quantization format{g_.type, 0x1p-12, g_.RandomFormat().zero_point};
    return g_.Dequantize(g_.Constant(g_.random.EightBit({g_.type, shape})), format);
  }

  QdqGraph g_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Seeds, FusedForms, ::testing::Range(0U, 24U));

TEST_P(FusedForms, AttentionKeepsItsRoundings) {
  Random& random = g_.random;
  const int64_t queries = random.Pick({1, 7, 50});
  const int64_t keys = random.Pick({2, 17, 49, 64});
  const int64_t depth = random.Pick({3, 8, 32, 37});
  const int64_t width = random.Pick({5, 16, 40});
  // Steps of a power of two keep the scores exact, so that no rounding of theirs is a close call.
  const auto format = [&](float step) {
    return Quantization{g_.type, step, g_.RandomFormat().zero_point};
  };
  ValueId x = g_.Add("MatMul", {Heads({2, queries, 3, depth}, {0, 2, 1, 3}, format(0x1p-6)),
                                Heads({2, keys, 3, depth}, {0, 2, 3, 1}, format(0x1p-6))});
  if (GetParam() % 2 == 0) x = g_.Round(x, format(0.25));
  const auto reshaped = [&](ValueId value, const Shape& shape) {
    return GetParam() % 5 < 2 ? g_.Add("Reshape", {value, g_.Constant(Tensor::Vector(shape))})
                              : value;
  };
  x = reshaped(g_.Add("Add", {x, g_.Real({2, 1, 1, keys})}), {-1, keys});
  x = reshaped(g_.Add("Softmax", {x}), {2, 3, queries, keys});
  const bool rounds_weights = GetParam() % 3 != 0;
  if (rounds_weights) x = g_.Round(x, {g_.type, 1.0F / 255, -SignFlip(g_.type)});
  g_.Output(g_.Add("MatMul", {x, Heads({2, keys, 3, width}, {0, 2, 1, 3}, format(0x1p-6))}));

  const Names steps = g_.Steps();
  EXPECT_EQ(steps.back(), "FusedAttention");
  EXPECT_EQ(std::ranges::count(steps, "DequantizeLinear"), rounds_weights ? 0 : 1);
  const Tensor fused = g_.Run()->front();
  const Tensor plain = g_.Run({.fuse = false})->front();
  // A weight on a boundary may move by a step, times a value of up to 2.6, and its row with it.
  EXPECT_TRUE(Near(fused, plain, rounds_weights ? 0.011 : 1e-5));
  int64_t moved = 0;
  for (int64_t i = 0; i < plain.count(); ++i) {
    moved += std::abs(fused.data<float>()[i] - plain.data<float>()[i]) > 1e-5 ? 1 : 0;
  }
  EXPECT_LE(moved, width);
}

TEST_P(FusedForms, ConvTransposeRunsInIntegers) {
  Random& random = g_.random;
  const int64_t stride = random.Int(1, 3);
  const Shape kernel = {stride + random.Int(0, 3), stride + random.Int(0, 3)};
  const int64_t pad = random.Int(0, 1) * (std::ranges::min(kernel) > 1 ? 1 : 0);
  const int64_t extra = stride > 1 ? pad : 0;
  const Shape shape = {5, 3, kernel[0], kernel[1]};
  const ValueId weights = GetParam() % 2 == 0 ? g_.Weights(shape, 1) : WholeWeights(shape);
  g_.Output(g_.Add("ConvTranspose", {g_.Bytes({2, 5, 4, 6}), weights, g_.Floats({3})},
                   {{"strides", Shape{stride, stride}},
                    {"pads", Shape{pad, 0, pad, pad}},
                    {"output_padding", Shape{0, extra}}}));
  EXPECT_THAT(g_.Steps(), Contains("IntegerConv"));
  EXPECT_TRUE(FusesFaithfully(g_, 1e-5));
}

TEST_P(FusedForms, TheMeanOfEachImageStaysInBytes) {
  const Shape shape = {2, g_.random.Pick({3, 40, 530}), g_.random.Int(1, 20), g_.random.Int(2, 30)};
  const ValueId axes = g_.Constant(Tensor::Vector<int64_t>({2, 3}));
  g_.Output(g_.Quantize(g_.Add("ReduceMean", {g_.Bytes(shape), axes}), g_.RandomFormat()));
  EXPECT_THAT(g_.Steps(), Contains("QuantizedAveragePool"));
  EXPECT_TRUE(FusesFaithfully(g_, 1));
}

TEST_P(FusedForms, SixteenBitMatricesAreMultipliedExactly) {
  const int64_t depth = g_.random.Pick({1, 7, 64, 511, 1100});
  const int64_t columns = g_.random.Pick({1, 16, 35});
  g_.Output(g_.Add("MatMul", {Wide({2, g_.random.Pick({1, 5, 60}), depth}, 50),
                              WholeWeights({depth, columns})}));
  EXPECT_THAT(g_.Steps(), ElementsAre("WideMatMul"));
  EXPECT_TRUE(FusesFaithfully(g_, 0));
}

TEST_P(FusedForms, SixteenBitImagesAreConvolvedExactly) {
  const Shape steps = {g_.random.Int(1, 2), g_.random.Int(1, 2)};
  g_.Output(g_.Add(
      "Conv", {Wide({2, 5, 9, 8}, 1000), WholeWeights({19, 5, 3, 2}), g_.Floats({19})},
      {{GetParam() % 2 == 0 ? "strides" : "dilations", steps}, {"pads", Shape{1, 0, 2, 1}}}));
  EXPECT_THAT(g_.Steps(), Contains("WideConv"));
  EXPECT_THAT(g_.Steps(), Not(Contains("DequantizeLinear")));
  EXPECT_TRUE(FusesFaithfully(g_, 0));
}

// In float32 the first two products would swallow the third, and in int32 their sums overflow.
TEST(WideProducts, KeepASmallRemainderOfLargeSums) {
  constexpr int64_t kHalf = 2000;
  std::vector<int16_t> input(2 * kHalf, INT16_MIN);
  std::vector<int8_t> weights(kHalf, -128);
  weights.resize(2 * kHalf, 127);
  input.insert(input.begin() + kHalf, 3);
  weights.insert(weights.begin() + kHalf, 1);
  input.resize(input.size() + kHalf, INT16_MIN);
  weights.resize(input.size(), 1);
  QdqGraph g(1);
  const auto depth = std::ssize(input);
  g.Output(g.Add("MatMul",
                 {g.Dequantize(g.Input(Tensor::Of({1, depth}, input)), {DataType::kInt16}),
                  g.Dequantize(g.Constant(Tensor::Of({depth, 1}, weights)), {DataType::kInt8})}));
  EXPECT_EQ(*g.Run()->front().data<float>(), 3);
}

}  // namespace
}  // namespace octavo::testing
