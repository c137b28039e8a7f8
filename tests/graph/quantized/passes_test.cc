#include <gtest/gtest.h>

#include "tests/graph/quantized/qdq_graph.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

const AttributeMap kSamePadding = {{"pads", Shape{1, 1, 1, 1}}};

// Leaves out the transposes at the graph's edges.
Names Work(const TestGraph& graph) {
  Names steps = graph.Steps();
  std::erase(steps, "Transpose");
  return steps;
}

class Passes : public ::testing::TestWithParam<uint32_t> {
 protected:
  QdqGraph g_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Seeds, Passes, ::testing::Range(0U, 6U));

TEST_P(Passes, MakeAResidualBlockOneStep) {
  const ValueId x = g_.Bytes({2, 8, 9, 7});
  ValueId y = g_.Add("Conv", {x, g_.Weights({8, 8, 3, 3}, 0), g_.Floats({8})}, kSamePadding);
  if (GetParam() % 3 != 0) y = g_.Round(y);
  y = g_.Add("Relu", {GetParam() % 2 == 0 ? g_.Add("Add", {y, x}) : g_.Add("Add", {x, y})});
  g_.Output(g_.Quantize(y, g_.RandomFormat()));
  EXPECT_EQ(Work(g_), Names{"IntegerConv"});
  EXPECT_TRUE(FusesFaithfully(g_, 1));
}

TEST_P(Passes, KeepACnnInEightBitsAndChannelsLast) {
  ValueId x = g_.Round(g_.Real({1, 3, 12, 12}));
  const Quantization format = g_.RandomFormat();
  x = g_.Round(g_.Add("Conv", {x, g_.Weights({8, 3, 3, 3}, 0)}, kSamePadding), format);
  x = g_.Round(g_.Add("Relu", {x}), format);
  x = g_.Round(g_.Add("MaxPool", {x}, {{"kernel_shape", Shape{2, 2}}}), format);
  x = g_.Round(g_.Add("Conv", {x, g_.Weights({8, 1, 3, 3}, 0)}, {{"group", int64_t{8}}}));
  x = g_.Add("Flatten", {g_.Round(g_.Add("GlobalAveragePool", {x}))});
  x = g_.Add("Gemm", {x, g_.Weights({10, 8}, 0), g_.Floats({10})}, {{"transB", int64_t{1}}});
  g_.Output(g_.Quantize(x, g_.RandomFormat()));
  const Names steps = g_.Steps();
  EXPECT_EQ(std::ranges::count(steps, "Transpose"), 1);
  EXPECT_EQ(std::ranges::count(steps, "DequantizeLinear"), 0);
  EXPECT_EQ(steps.size(), 7) << ::testing::PrintToString(steps);
  EXPECT_TRUE(FusesFaithfully(g_, 1));
}

TEST_P(Passes, TurnAnElementwiseGroupIntoOneExactTable) {
  const ValueId x = g_.Bytes({3, 100});
  const ValueId gate = g_.Round(g_.Add("Sigmoid", {g_.Add("Mul", {x, g_.Floats({1, 1})})}));
  g_.Output(g_.Quantize(g_.Add("Mul", {x, gate}), g_.RandomFormat()));
  EXPECT_EQ(g_.Steps(), Names{"LookUp"});
  EXPECT_TRUE(FusesFaithfully(g_, 0));
}

TEST_P(Passes, RequantizeEachSideOfAConcat) {
  const ValueId both =
      g_.Add("Concat", {g_.Bytes({2, 40}), g_.Bytes({2, 9})}, {{"axis", int64_t{1}}});
  g_.Output(g_.Quantize(both, g_.RandomFormat()));
  EXPECT_EQ(g_.Steps(), (Names{"LookUp", "LookUp", "Concat"}));
  EXPECT_TRUE(FusesFaithfully(g_, 0));
}

TEST_P(Passes, MultiplyBytesWithBroadcasting) {
  const ValueId product = g_.Add("Mul", {g_.Bytes({2, 9, 5, 5}), g_.Bytes({2, 9, 1, 1})});
  g_.Output(g_.Quantize(product, g_.RandomFormat()));
  EXPECT_EQ(g_.Steps(), Names{"QuantizedMul"});
  EXPECT_TRUE(FusesFaithfully(g_, 0));
}

TEST_P(Passes, GatherFromAnEmbeddingTableBeforeDequantizing) {
  const Quantization format = g_.RandomFormat();
  const ValueId table =
      g_.Dequantize(g_.Constant(g_.random.EightBit({format.type, {50, 16}})), format);
  g_.Output(g_.Add("Gather", {table, g_.Input(Tensor::Vector<int64_t>({3, 49, 0}))}));
  EXPECT_EQ(g_.Steps(), (Names{"Gather", "DequantizeLinear"}));
  EXPECT_TRUE(FusesFaithfully(g_, 0));
}

TEST_P(Passes, FuseBiasGeluAndResidualIntoADynamicProduct) {
  const ValueId x = g_.Real({2, 5, 32});
  g_.Output(g_.Add("Add", {g_.Add("Gelu", {g_.DynamicLinear(x, 32, 32)}), x}));
  EXPECT_EQ(g_.Steps(), (Names{"DynamicQuantizeLinear", "IntegerMatMul"}));
  // The scales are multiplied in another order, which moves a result by an ulp or two.
  EXPECT_TRUE(FusesFaithfully(g_, 1e-5));
}

TEST_P(Passes, FuseAStaticTransformersLayersAcrossTheirRoundings) {
  const auto linear = [&](ValueId x, bool quantized_bias) {
    const ValueId product = g_.Round(g_.Add("MatMul", {x, g_.Weights({24, 24}, 1)}));
    return quantized_bias ? g_.Round(g_.Add("Add", {product, g_.Round(g_.Floats({24}))}))
                          : g_.Add("Add", {g_.Floats({24}), product});
  };
  const bool all_quantized = GetParam() % 2 == 0;
  const ValueId x = g_.Bytes({2, 30, 24});
  const ValueId hidden = g_.Round(g_.Add("Gelu", {linear(x, all_quantized)}));
  g_.Output(g_.Quantize(g_.Add("Add", {linear(hidden, all_quantized), x}), g_.RandomFormat()));
  EXPECT_EQ(g_.Steps(), (Names{"IntegerMatMul", "IntegerMatMul"}));
  EXPECT_TRUE(FusesFaithfully(g_, 1));
}

TEST_P(Passes, DoNotFoldAScaleAcrossARounding) {
  const ValueId product = g_.Round(g_.Add("MatMul", {g_.Bytes({6, 6}), g_.Weights({6, 6}, 1)}));
  g_.Output(g_.Add("Mul", {product, g_.Floats({6})}));
  EXPECT_EQ(g_.Steps(), (Names{"IntegerMatMul", "Mul"}));
  EXPECT_TRUE(FusesFaithfully(g_, 1e-6));
}

TEST_P(Passes, MultiplyTwoActivationsAsIntegers) {
  const ValueId keys =
      g_.Add("Transpose", {g_.Bytes({2, 3, 17, 4})}, {{"perm", Shape{0, 1, 3, 2}}});
  g_.Output(g_.Add("MatMul", {g_.Bytes({2, 1, 11, 4}), keys}));
  EXPECT_EQ(Work(g_), Names{"IntegerMatMul"});
  EXPECT_TRUE(FusesFaithfully(g_, 1e-4));
}

TEST_P(Passes, DoNotTakeAValuePerRowForABias) {
  const ValueId product = g_.Add("MatMul", {g_.Bytes({6, 6}), g_.Weights({6, 6}, 1)});
  g_.Output(g_.Add("Add", {g_.Add("Mul", {product, g_.Floats({6})}), g_.Floats({6, 1})}));
  EXPECT_EQ(g_.Steps(), (Names{"IntegerMatMul", "Add"}));
  EXPECT_TRUE(FusesFaithfully(g_, 1e-5));
}

TEST_P(Passes, KeepAResultThatHasASecondReader) {
  const ValueId product = g_.Add("MatMul", {g_.Bytes({4, 6}), g_.Weights({6, 5}, 1)});
  g_.Output(product);
  g_.Output(g_.Add("Relu", {product}));
  EXPECT_EQ(g_.Steps(), (Names{"IntegerMatMul", "Relu"}));
  EXPECT_TRUE(FusesFaithfully(g_, 1e-5));
}

TEST(FloatProducts, SayWhyTheyAreNotInteger) {
  QdqGraph g(1);
  g.Output(g.Add("MatMul", {g.Bytes({4, 6}), g.Weights({6, 5}, 0)}));
  const auto plan = (*Program::Create(g.graph))->PlanFor(g.inputs);
  ASSERT_OK(plan);
  EXPECT_EQ((*plan)->steps.back().form->note,
            "runs in float: its second input has a scale per index of axis 0");
}

}  // namespace
}  // namespace octavo::testing
