#include <gmock/gmock.h>

#include "kernels/parallel.h"
#include "tests/graph/float_ops/cases.h"
#include "tests/graph/plan/open_graph.h"

namespace octavo::testing {
namespace {

using ::testing::ElementsAre;

struct Chain : OpenGraph {
  ValueId Data(Shape shape) { return Input(Floats(std::move(shape))); }
  ValueId Number(float value) { return Constant(Tensor::Scalar(value)); }
  ValueId Convert(std::string type, ValueId x) {
    return Add(std::move(type), {x, Number(0.03F), Constant(Tensor::Scalar<uint8_t>(100))});
  }
  ValueId Dequantized(Shape shape) {
    return Convert("DequantizeLinear",
                   Input(random.EightBit({DataType::kUint8, std::move(shape)})));
  }
  // Some leading axes are left out, and some others repeat.
  Shape Narrower(Shape shape) {
    shape.erase(shape.begin(), shape.begin() + random.Int(0, std::ssize(shape)));
    for (int64_t& size : shape) size = random.OneIn(2) ? 1 : size;
    return shape;
  }
  void ExpectBytesOfSeparateSteps() const {
    EXPECT_EQ(Run().value(), Run({.fuse = false}).value());
  }
};

TEST(ElementwiseChain, HasTheBytesOfSeparateStepsHoweverItIsCutAndBroadcast) {
  const std::vector<Shape> shapes = {{},
                                     {1},
                                     {5},
                                     {7001},
                                     {3, 7001},
                                     {1031, 11},
                                     {2, 3, 50, 67},
                                     {1, 5, 1, 1999},
                                     {40, 9, 97},
                                     {2, 2, 3100},
                                     {1, 24, 61, 61}};
  for (uint32_t seed = 0; seed < 66; ++seed) {
    SCOPED_TRACE(seed);
    SetKernelThreads(1 + seed % 2);
    Chain test;
    test.random = Random(seed);
    const Shape& shape = shapes[seed % shapes.size()];
    std::vector values = {test.Dequantized(shape)};
    for (int i = 0; i < 6; ++i) {
      const ValueId earlier = values[test.random.Int(0, std::ssize(values) - 1)];
      const ValueId other = i % 2 == 1 ? earlier : test.Data(test.Narrower(shape));
      values.push_back(test.Add(test.random.Pick({"Add", "Mul", "Sub"}), {other, values.back()}));
      values.push_back(test.Add(test.random.Pick({"Tanh", "Sigmoid", "Abs"}), {values.back()}));
    }
    const ValueId clipped = test.Add("Clip", {values.back(), kOmitted, test.Number(0.9F)});
    test.Output(seed % 3 == 0 ? test.Convert("QuantizeLinear", clipped) : clipped);
    ASSERT_THAT(test.Steps(), ElementsAre("Elementwise"));
    test.ExpectBytesOfSeparateSteps();
  }
}

TEST(ElementwiseChain, RunsInTheLayoutOfItsData) {
  Chain test;
  const ValueId image =
      test.Add("Transpose", {test.Data({2, 37, 41, 12})}, {{"perm", Shape{0, 3, 1, 2}}});
  const ValueId gated = test.Add("Mul", {image, test.Data({2, 12, 1, 1})});
  const ValueId sum = test.Add("Add", {test.Add("Add", {gated, image}), test.Data({41})});
  test.Output(test.Add("Transpose", {sum}, {{"perm", Shape{0, 2, 3, 1}}}));
  EXPECT_THAT(test.Steps(), ElementsAre("Elementwise"));
  test.ExpectBytesOfSeparateSteps();
}

TEST(ElementwiseChain, EndsAtAValueThatOthersReadButRepeatsADequantize) {
  Chain test;
  const ValueId x = test.Dequantized({4, 900});
  const ValueId shared = test.Add("Mul", {x, test.Data({900})});
  test.Output(shared);
  test.Output(test.Add("Add", {test.Add("Tanh", {shared}), x}));
  EXPECT_THAT(test.Steps(), ElementsAre("Elementwise", "Elementwise"));
  test.ExpectBytesOfSeparateSteps();
}

TEST(ElementwiseChain, IsCutWhereItHasTooManyInputs) {
  Chain test;
  ValueId sum = test.Data({3, 1500});
  for (int i = 0; i < 70; ++i) {
    sum = test.Add("Clip", {test.Add("Add", {sum, test.Data({1500})}), test.Number(-3.0F - i),
                            test.Number(3.0F + i)});
  }
  test.Output(sum);
  EXPECT_LT(test.Steps().size(), 10);
  test.ExpectBytesOfSeparateSteps();
}

TEST(ElementwiseChain, TakesInABatchNormalization) {
  Chain test;
  std::vector inputs = {test.Dequantized({2, 5, 30, 31})};
  for (int i = 0; i < 4; ++i) {
    inputs.push_back(test.Constant(test.random.Uniform({DataType::kFloat32, {5}}, 0.5, 2)));
  }
  test.Output(test.Add("Relu", {test.Add("BatchNormalization", inputs)}));
  EXPECT_THAT(test.Steps(), ElementsAre("Elementwise"));
  // The lone kernel rounds its product and sum once. Values reach 16, where that is 1e-6.
  EXPECT_TRUE(Near(OnlyOutput(test), OnlyOutput(test, {.fuse = false}), 2e-6));
}

TEST(ElementwiseChain, ServesOtherSizesOfItsClass) {
  Chain test;
  const ValueId x = test.Open({-1, -1, 24});
  test.Output(test.Add("Tanh", {test.Add("Mul", {x, test.Constant(test.Floats({24}))})}));
  const auto fused = test.Load();
  const auto separate = test.Load({.fuse = false});
  for (const Shape& shape : {Shape{2, 3, 24}, {5, 1000, 24}, {300, 7, 24}, {3, 129, 24}}) {
    const std::vector inputs = {test.Floats(shape)};
    EXPECT_EQ(Executor().Run(*fused, inputs).value(), Executor().Run(*separate, inputs).value());
  }
}

TEST(LoneConcat, TakesNoStepButOneWithAPastDoes) {
  for (const int64_t past : {0, 2}) {
    Chain test;
    const ValueId keys = test.Add("Tanh", {test.Data({2, 3, 4})});
    test.Output(test.Add("Concat", {test.Data({2, past, 4}), keys}, {{"axis", int64_t{1}}}));
    EXPECT_EQ(test.Steps().size(), past == 0 ? 1 : 2);
    test.ExpectBytesOfSeparateSteps();
  }
}

}  // namespace
}  // namespace octavo::testing
