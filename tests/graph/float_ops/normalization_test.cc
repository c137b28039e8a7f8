#include <cmath>
#include <limits>

#include "kernels/broadcast_index.h"
#include "kernels/reference/normalize.h"
#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

Shape RandomShape(Random& random, int least_rank) {
  Shape shape(random.Int(least_rank, 4));
  for (int64_t& size : shape) size = random.Int(1, 3);
  shape[random.Int(0, std::ssize(shape) - 1)] = random.Pick({7, 8, 16, 33, 130});
  return shape;
}

// x * scale + bias, with both broadcast.
Tensor Affine(const Tensor& x, const Tensor& scale, const Tensor& bias) {
  std::vector<float> values = x.ToFloats();
  for (int64_t i = 0; i < x.count(); ++i) {
    values[i] = values[i] * scale.data<float>()[BroadcastIndex(scale.shape(), x.shape(), i)] +
                bias.data<float>()[BroadcastIndex(bias.shape(), x.shape(), i)];
  }
  return Tensor::Of(x.shape(), values);
}

// A vector as [channel, 1...], to broadcast against `shape`.
Tensor PerChannel(const Tensor& vector, const Shape& shape) {
  return vector.Reshaped(Join({vector.count()}, Shape(shape.size() - 2, 1)));
}

TEST(Softmax, MatchesTheReferenceInEachOpset) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const Shape shape = RandomShape(random, 1);
    const int64_t axis = random.Int(0, std::ssize(shape) - 1);
    const int opset = random.Pick({11, 13});
    const bool log = random.OneIn(2);
    const double center = random.Pick({0, 1000, -1000});
    const Tensor input = random.Uniform({DataType::kFloat32, shape}, center - 8, center + 8);
    const int64_t inner = Strides(shape)[axis];
    const auto set_of = [&](int64_t i) {
      return i / inner / shape[axis] * inner + (opset < 13 ? 0 : i % inner);
    };
    ASSERT_TRUE(Near(Apply(log ? "LogSoftmax" : "Softmax", {input},
                           {{"axis", random.OneIn(2) ? axis : axis - std::ssize(shape)}}, opset),
                     reference::Softmax(input, set_of, log), log ? 1e-5 : 1e-6))
        << "round " << round;
  }
}

TEST(Softmax, GivesExactlyZeroForAMaskedEntry) {
  using Limits = std::numeric_limits<float>;
  EXPECT_EQ(
      Apply("Softmax", {Tensor::Vector<float>({2, -Limits::infinity(), Limits::lowest(), 2})}),
      Tensor::Vector<float>({0.5, 0, 0, 0.5}));
}

TEST(Softmax, FollowsItsAxisIntoAnotherLayout) {
  Random random(2);
  TestGraph test;
  const ValueId moved =
      test.Add("Transpose", {test.Input(Floats(random, {2, 5, 9}))}, {{"perm", Shape{2, 0, 1}}});
  test.Output(test.Add("Softmax", {moved}, {{"axis", int64_t{0}}}));
  EXPECT_TRUE(Near(OnlyOutput(test), OnlyOutput(test, {.keep_layouts = false}), 1e-6));
}

TEST(LayerNormalization, MatchesTheReferenceWithAnyBroadcast) {
  Random random(3);
  for (int round = 0; round < 150; ++round) {
    const Shape shape = RandomShape(random, 1);
    const int64_t axis = random.Int(0, std::ssize(shape) - 1);
    const int64_t size = ElementCount(std::span(shape).subspan(axis));
    const auto parameter = [&] {
      Shape own(shape.begin() + (random.OneIn(4) ? 0 : axis), shape.end());
      if (random.OneIn(4)) own.back() = 1;
      return Floats(random, own);
    };
    const Tensor input = Floats(random, shape);
    const Tensor scale = parameter();
    const Tensor bias = parameter();
    const Tensor standard =
        reference::Standardize(input, [&](int64_t i) { return i / size; }, 0.01);
    ASSERT_TRUE(Near(
        Apply("LayerNormalization", {input, scale, bias}, {{"axis", axis}, {"epsilon", 0.01F}}),
        Affine(standard, scale, bias), 1e-5))
        << "round " << round;
  }
}

TEST(LayerNormalization, GivesItsMomentsAndSurvivesALargeMean) {
  const auto outputs = RunOperator(
      {.type = "LayerNormalization", .attributes = {{"epsilon", 0.0F}}, .outputs = 3},
      {Tensor::Of<float>({2, 2}, {1, 5, 99999, 100001}), Tensor::Vector<float>({1, 3})});
  ASSERT_OK(outputs);
  EXPECT_EQ(*outputs, (std::vector{Tensor::Of<float>({2, 2}, {-1, 3, -1, 3}),
                                   Tensor::Of<float>({2, 1}, {3, 100000}),
                                   Tensor::Of<float>({2, 1}, {0.5, 1})}));
}

TEST(RMSNormalization, LeavesTheMeanIn) {
  EXPECT_TRUE(Near(
      Apply("RMSNormalization", {Tensor::Vector<float>({1, 7}), Tensor::Vector<float>({5, 10})},
            {{"epsilon", 0.0F}}),
      Tensor::Vector<float>({1, 14}), 1e-6));
}

TEST(GroupNormalization, MatchesTheReferenceAndSoDoesInstanceNormalization) {
  Random random(4);
  for (int round = 0; round < 100; ++round) {
    Shape shape = RandomShape(random, 3);
    const bool instance = random.OneIn(2);
    const int64_t groups = shape[1];
    if (!instance) shape[1] *= random.Int(1, 3);
    const int64_t size = ElementCount(shape) / shape[0] / groups;
    const Tensor input = Floats(random, shape);
    const Tensor scale = Floats(random, {shape[1]});
    const Tensor bias = Floats(random, {shape[1]});
    AttributeMap attributes = {{"epsilon", 0.01F}};
    if (!instance) attributes["num_groups"] = groups;
    const Tensor standard =
        reference::Standardize(input, [&](int64_t i) { return i / size; }, 0.01);
    ASSERT_TRUE(Near(Apply(instance ? "InstanceNormalization" : "GroupNormalization",
                           {input, scale, bias}, attributes),
                     Affine(standard, PerChannel(scale, shape), PerChannel(bias, shape)), 1e-5))
        << "round " << round;
  }
}

TEST(GroupNormalization, HasParametersPerGroupInOpset18) {
  EXPECT_EQ(Apply("GroupNormalization",
                  {Tensor::Of<float>({1, 4}, {0, 2, 8, 4}), Tensor::Vector<float>({2, 3}),
                   Tensor::Vector<float>({10, 20})},
                  {{"num_groups", int64_t{2}}, {"epsilon", 0.0F}}, 18),
            Tensor::Of<float>({1, 4}, {8, 12, 23, 17}));
}

TEST(BatchNormalization, MatchesItsFormulaInEitherLayout) {
  Random random(5);
  for (int round = 0; round < 60; ++round) {
    const Shape shape = RandomShape(random, 2);
    const Tensor input = Floats(random, shape);
    const Tensor scale = Floats(random, {shape[1]});
    const Tensor bias = Floats(random, {shape[1]});
    const Tensor mean = Floats(random, {shape[1]});
    const Tensor variance = random.Uniform(mean.info(), 0.1, 2);
    std::vector<float> standard = input.ToFloats();
    for (int64_t i = 0; i < input.count(); ++i) {
      const int64_t c = i / Strides(shape)[1] % shape[1];
      standard[i] =
          (standard[i] - mean.data<float>()[c]) / std::sqrt(variance.data<float>()[c] + 1e-5F);
    }

    TestGraph test;
    const Permutation order =
        random.OneIn(2) ? ChannelsLast(shape.size()) : IdentityPermutation(shape.size());
    const ValueId stored = test.Input(Apply("Transpose", {input}, {{"perm", order}}));
    test.Output(
        test.Add("BatchNormalization",
                 {test.Add("Transpose", {stored}, {{"perm", Inverse(order)}}), test.Constant(scale),
                  test.Constant(bias), test.Constant(mean), test.Input(variance)}));
    ASSERT_TRUE(
        Near(OnlyOutput(test),
             Affine(Tensor::Of(shape, standard), PerChannel(scale, shape), PerChannel(bias, shape)),
             1e-5))
        << "round " << round;
  }
}

TEST(LRN, LooksFurtherAheadThanBehindWithAnEvenSize) {
  EXPECT_TRUE(Near(Apply("LRN", {Tensor::Of<float>({1, 3, 1}, {3, 4, 3})},
                         {{"size", int64_t{2}}, {"alpha", 2.0F}, {"beta", 0.5F}, {"bias", 0.0F}}),
                   Tensor::Of<float>({1, 3, 1}, {0.6, 0.8, 1}), 1e-6));
}

TEST(Normalization, RefusesMismatchedParameters) {
  Random random(6);
  const Tensor input = Floats(random, {1, 4, 2});
  const Tensor three = Floats(random, {3});
  EXPECT_TRUE(Fails(RunOperator({.type = "LayerNormalization"}, {input, three}), kInvalid,
                    "the scale [3] must broadcast"));
  EXPECT_TRUE(
      Fails(RunOperator({.type = "BatchNormalization"}, {input, three, three, three, three}),
            kInvalid, "must be [4]"));
  EXPECT_TRUE(
      Fails(RunOperator({.type = "GroupNormalization", .attributes = {{"num_groups", int64_t{3}}}},
                        {input, three, three}),
            kInvalid, "3 groups must divide"));
}

}  // namespace
}  // namespace octavo::testing
