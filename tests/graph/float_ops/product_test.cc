#include "kernels/reference/float_product.h"
#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

// Float32 sums of up to a few hundred terms below 1.
constexpr double kTolerance = 2e-5;

ValueId ConstantOrInput(Random& random, TestGraph& test, const Tensor& tensor) {
  return random.OneIn(2) ? test.Constant(tensor) : test.Input(tensor);
}

TEST(Conv, MatchesTheReference) {
  Random random(1);
  for (int round = 0; round < 150; ++round) {
    WindowCase window = RandomWindow(random);
    const int64_t groups = random.Pick({1, 1, 2, 9});
    const int64_t depth = groups == 9 ? 1 : random.Pick({1, 3, 8, 17});
    const int64_t filters = groups * (groups == 9 ? random.Int(1, 2) : random.Pick({1, 5, 16}));
    const Tensor input = Floats(random, Join({random.Int(1, 2), groups * depth}, window.spatial));
    const Tensor weights = Floats(random, Join({filters, depth}, window.kernel));
    const Tensor bias = Floats(random, {filters});
    const bool biased = random.OneIn(2);
    window.attributes["group"] = groups;
    TestGraph test;
    test.Output(test.Add("Conv",
                         {test.Input(input), ConstantOrInput(random, test, weights),
                          biased ? test.Constant(bias) : kOmitted},
                         window.attributes));
    ASSERT_TRUE(Near(OnlyOutput(test),
                     reference::FloatConv(input, weights, biased ? &bias : nullptr, window.window),
                     kTolerance))
        << "round " << round;
  }
}

TEST(Conv, GivesTheBiasWithNoInputChannels) {
  Random random(2);
  EXPECT_EQ(Apply("Conv", {Floats(random, {1, 0, 2}), Floats(random, {2, 0, 1}),
                           Tensor::Vector<float>({3, 4})}),
            Tensor::Of<float>({1, 2, 2}, {3, 3, 4, 4}));
}

TEST(Conv, RefusesAWrongBiasOrType) {
  Random random(3);
  const Tensor ones = Floats(random, {1, 1, 1});
  EXPECT_TRUE(Fails(RunOperator({.type = "Conv"}, {ones, ones, Floats(random, {2})}), kInvalid,
                    "the bias has shape [2]"));
  EXPECT_TRUE(Fails(RunOperator({.type = "Conv"}, {ones, Tensor::Of<double>({1, 1, 1}, {1})}),
                    kUnimplemented, "float64"));
}

TEST(ConvTranspose, IsTheAdjointOfConv) {
  Random random(4);
  for (int round = 0; round < 100; ++round) {
    WindowCase window = RandomWindow(random);
    Shape output_padding;
    for (const WindowAxis& axis : std::span(window.window.axes).last(window.window.rank)) {
      output_padding.push_back(axis.pad_before + axis.input + axis.pad_after -
                               axis.reach(axis.output));
    }
    const int64_t groups = random.Pick({1, 1, 3});
    const int64_t channels = groups * random.Pick({1, 4, 9});
    const Tensor input =
        Floats(random, Join({random.Int(1, 2), channels}, window.window.OutputShape()));
    const Tensor weights = Floats(random, Join({channels, random.Pick({1, 2, 8})}, window.kernel));
    window.attributes["group"] = groups;
    window.attributes["output_padding"] = output_padding;
    TestGraph test;
    test.Output(test.Add("ConvTranspose",
                         {test.Input(input), ConstantOrInput(random, test, weights)},
                         window.attributes));
    ASSERT_TRUE(Near(OnlyOutput(test),
                     reference::FloatConvTranspose(input, weights, groups, window.window),
                     kTolerance))
        << "round " << round;
  }
}

TEST(ConvTranspose, DerivesPadsFromTheOutputShape) {
  const auto run = [](AttributeMap attributes) {
    attributes["strides"] = Shape{2};
    return Apply("ConvTranspose",
                 {Tensor::Of<float>({1, 1, 2}, {1, 10}), Tensor::Of<float>({1, 1, 3}, {1, 2, 3}),
                  Tensor::Vector<float>({100})},
                 attributes)
        .ToFloats();
  };
  EXPECT_EQ(run({{"auto_pad", "SAME_UPPER"}}), (std::vector<float>{101, 102, 113, 120}));
  EXPECT_EQ(run({{"auto_pad", "SAME_LOWER"}}), (std::vector<float>{102, 113, 120, 130}));
  EXPECT_EQ(run({{"output_shape", Shape{6}}}), (std::vector<float>{101, 102, 113, 120, 130, 100}));
}

TEST(MatMul, MatchesTheReferenceWithBroadcastStacks) {
  Random random(5);
  for (int round = 0; round < 150; ++round) {
    Shape left, right;
    for (int64_t axis = random.Int(0, 3); axis > 0; --axis) {
      const int64_t size = random.Int(1, 3);
      left.push_back(random.OneIn(3) ? 1 : size);
      right.push_back(random.OneIn(3) ? 1 : size);
    }
    const int64_t depth = random.Pick({0, 1, 7, 32, 129});
    const Tensor a = Floats(random, Join(left, {random.Pick({1, 2, 17}), depth}));
    const Tensor b = Floats(random, Join(right, {depth, random.Pick({1, 15, 33})}));
    TestGraph test;
    test.Output(test.Add("MatMul", {test.Input(a), ConstantOrInput(random, test, b)}));
    ASSERT_TRUE(Near(OnlyOutput(test), reference::FloatMatMul(a, b), kTolerance))
        << "round " << round;
  }
}

TEST(MatMul, TakesVectors) {
  const Tensor vector = Tensor::Vector<float>({1, 10});
  const Tensor matrix = Tensor::Of<float>({2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(Apply("MatMul", {vector, matrix}), Tensor::Vector<float>({31, 42}));
  EXPECT_EQ(Apply("MatMul", {matrix, vector}), Tensor::Vector<float>({21, 43}));
  EXPECT_EQ(Apply("MatMul", {vector, vector}), Tensor::Scalar(101.0F));
}

TEST(Gemm, RefusesAStackOfMatrices) {
  Random random(6);
  EXPECT_TRUE(
      Fails(RunOperator({.type = "Gemm"}, {Floats(random, {2, 2, 2}), Floats(random, {2, 2})}),
            kInvalid, "must have rank 2"));
}

}  // namespace
}  // namespace octavo::testing
