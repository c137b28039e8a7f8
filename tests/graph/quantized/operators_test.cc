#include <gtest/gtest.h>

#include "tests/graph/quantized/qdq_graph.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

using Ints = std::vector<int64_t>;
constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;

OperatorCall Microsoft(std::string type, AttributeMap attributes = {}) {
  return {.type = std::move(type),
          .attributes = std::move(attributes),
          .domain = std::string(kMicrosoftDomain)};
}

Tensor Byte(uint8_t value) { return Tensor::Scalar(value); }
Tensor Real(float value) { return Tensor::Scalar(value); }

TEST(QuantizeLinear, GivesEachBlockItsScaleAndLetsTheLastBeShort) {
  const auto result = RunOperator(
      {.type = "QuantizeLinear", .attributes = {{"axis", int64_t{-1}}, {"block_size", int64_t{2}}}},
      {Tensor::Of<float>({2, 3}, {2, 4, 30, -8, 16, 1e9}), Tensor::Of<float>({2, 2}, {2, 10, 4, 1}),
       Tensor::Of<int16_t>({2, 2}, {0, 100, 1, 0})});
  ASSERT_OK(result);
  EXPECT_EQ(result->front(), Tensor::Of<int16_t>({2, 3}, {1, 2, 103, -1, 5, 32767}));
}

TEST(QuantizeLinear, FollowsItsAxisIntoChannelsLast) {
  QdqGraph g(1);
  const ValueId conv = g.Add("Conv", {g.Real({1, 2, 4, 4}), g.Floats({4, 2, 1, 1})});
  g.Output(
      g.Add("QuantizeLinear", {conv, g.Constant(Tensor::Vector<float>({0.01, 0.02, 0.1, 1}))}));
  EXPECT_TRUE(FusesFaithfully(g, 0));
}

TEST(QuantizeLinear, NamesParametersThatDoNotFit) {
  const Tensor data = Tensor::Of<float>({1, 3}, {1, 2, 3});
  EXPECT_TRUE(Fails(RunOperator({.type = "QuantizeLinear"}, {data, Tensor::Vector<float>({1, 2})}),
                    kInvalid, "scale [2] must have one element or be [3]"));
  EXPECT_TRUE(Fails(
      RunOperator({.type = "DequantizeLinear"}, {Byte(1), Real(1), Tensor::Scalar<int8_t>(0)}),
      kInvalid, "the zero point is int8 but the data is uint8"));
}

TEST(MatMulInteger, TakesZeroPointsPerRowAndPerColumnOfEachMatrix) {
  const auto result =
      RunOperator({.type = "MatMulInteger"}, {Tensor::Of<uint8_t>({2, 2, 1}, {10, 20, 30, 40}),
                                              Tensor::Of<int8_t>({2, 1, 2}, {1, 2, 3, 4}),
                                              Tensor::Of<uint8_t>({2, 2, 1}, {9, 18, 27, 36}),
                                              Tensor::Of<int8_t>({2, 1, 2}, {0, 0, -1, 5})});
  ASSERT_OK(result);
  EXPECT_EQ(result->front().ToInts(), (Ints{1, 2, 2, 4, 12, -3, 16, -4}));
}

TEST(MatMulInteger, RepeatsZeroPointsPerRowAcrossAStack) {
  const auto result =
      RunOperator({.type = "MatMulInteger"},
                  {Tensor::Of<uint8_t>({2, 2, 1}, {10, 20, 30, 40}),
                   Tensor::Of<int8_t>({1, 1}, {2}), Tensor::Vector<uint8_t>({10, 5})});
  ASSERT_OK(result);
  EXPECT_EQ(result->front().ToInts(), (Ints{0, 30, 40, 70}));
}

TEST(QGemm, AppliesAlphaToTheBiasTooAndTransposes) {
  const OperatorCall call = Microsoft("QGemm", {{"alpha", 0.5F}, {"transA", int64_t{1}}});
  std::vector<std::optional<Tensor>> inputs = {
      Tensor::Of<uint8_t>({2, 1}, {3, 5}),       Real(2), Byte(1),
      Tensor::Of<uint8_t>({2, 2}, {1, 2, 3, 4}), Real(3), Byte(0),
      Tensor::Vector<int32_t>({1, -1})};
  EXPECT_EQ(RunOperator(call, inputs)->front(), Tensor::Of<float>({1, 2}, {45, 57}));
  inputs.insert(inputs.end(), {Real(3), Byte(10)});
  EXPECT_EQ(RunOperator(call, inputs)->front(), Tensor::Of<uint8_t>({1, 2}, {25, 29}));
}

TEST(QLinearAdd, KeepsTheInputsTypeWhenZeroPointsAreOmitted) {
  const auto result = RunOperator(
      Microsoft("QLinearAdd"), {Tensor::Vector<int8_t>({-4, 100}), Real(1), std::nullopt,
                                Tensor::Vector<int8_t>({1, 100}), Real(2), std::nullopt, Real(2)});
  ASSERT_OK(result);
  EXPECT_EQ(result->front(), Tensor::Vector<int8_t>({-1, 127}));
}

TEST(QLinearGlobalAveragePool, ReadsChannelsLast) {
  const auto result = RunOperator(
      Microsoft("QLinearGlobalAveragePool", {{"channels_last", int64_t{1}}}),
      {Tensor::Of<uint8_t>({1, 1, 2, 2}, {2, 10, 4, 30}), Real(1), Byte(0), Real(1), Byte(1)});
  ASSERT_OK(result);
  EXPECT_EQ(result->front(), Tensor::Of<uint8_t>({1, 1, 1, 2}, {4, 21}));
}

TEST(QLinearWhere, RequantizesBothSides) {
  const auto result = RunOperator(Microsoft("QLinearWhere"),
                                  {Tensor::Vector<bool>({true, false}), Byte(5), Real(2), Byte(1),
                                   Byte(7), Real(3), Byte(0), Real(1), Byte(100)});
  ASSERT_OK(result);
  EXPECT_EQ(result->front(), Tensor::Vector<uint8_t>({108, 121}));
}

TEST(FusedDynamicProducts, ScaleAndAddTheirBias) {
  const Tensor weights = Tensor::Of<int8_t>({2, 1}, {3, -1});
  const Tensor bias = Tensor::Vector<float>({0.5});
  EXPECT_EQ(RunOperator(Microsoft("DynamicQuantizeMatMul"),
                        {Tensor::Of<float>({1, 2}, {510, 4}), weights, Real(2), std::nullopt, bias})
                ->front(),
            Tensor::Of<float>({1, 1}, {3052.5}));
  EXPECT_EQ(RunOperator(Microsoft("MatMulIntegerToFloat"),
                        {Tensor::Of<uint8_t>({1, 2}, {11, 3}), weights, Real(2), Real(4), Byte(1),
                         std::nullopt, bias})
                ->front(),
            Tensor::Of<float>({1, 1}, {224.5}));
}

}  // namespace
}  // namespace octavo::testing
