#include <gmock/gmock.h>

#include "graph/plan/executor.h"
#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

class FloatFusion : public ::testing::Test, public TestGraph {
 protected:
  ValueId Data(Shape shape) { return Input(Floats(random_, std::move(shape))); }
  ValueId Weights(Shape shape) { return Constant(Floats(random_, std::move(shape))); }
  ValueId Number(float value) { return Constant(Tensor::Scalar(value)); }
  ValueId Mean(ValueId x, Shape axes) {
    return Add("ReduceMean", {x, Constant(Tensor::Vector(axes))});
  }

  ValueId Standardized(ValueId x, const Shape& axes) {
    const ValueId centered = Add("Sub", {x, Mean(x, axes)});
    const ValueId variance = Mean(Add("Pow", {centered, Number(2)}), axes);
    return Add("Div", {centered, Add("Sqrt", {Add("Add", {variance, Number(0.01)})})});
  }
  ValueId ErfPlusOne(ValueId x, float divisor = 1.4142135F) {
    return Add("Add", {Add("Erf", {Add("Div", {x, Number(divisor)})}), Number(1)});
  }

  // The steps of a graph that gives `output`, once it is shown that fusing keeps the result.
  std::vector<std::string> FusedSteps(ValueId output) {
    graph.outputs.clear();
    Output(output);
    EXPECT_TRUE(Near(OnlyOutput(*this), OnlyOutput(*this, {.fuse = false}), 1e-5));
    return Steps();
  }

  Random random_{1};
};

TEST_F(FloatFusion, FindsLayerNormalization) {
  const ValueId x = Data({2, 5, 19});
  const ValueId scaled = Add("Mul", {Weights({19}), Standardized(x, {-1})});
  EXPECT_THAT(FusedSteps(Add("Add", {scaled, Weights({19})})), ElementsAre("LayerNormalization"));
  EXPECT_THAT(FusedSteps(Standardized(x, {1, 2})), ElementsAre("LayerNormalization"));
  EXPECT_THAT(FusedSteps(Add("Mul", {Standardized(x, {2}), Weights({5, 1})})),
              ElementsAre("LayerNormalization", "Mul"));
}

TEST_F(FloatFusion, LeavesANormalizationOverAMiddleAxis) {
  EXPECT_THAT(FusedSteps(Standardized(Data({2, 5, 5}), {1})), Not(Contains("LayerNormalization")));
}

TEST_F(FloatFusion, FindsGeluInEachOrder) {
  const ValueId x = Data({3, 19});
  const ValueId half = Number(0.5);
  for (const ValueId gelu : {Add("Mul", {Add("Mul", {x, ErfPlusOne(x)}), half}),
                             Add("Mul", {Add("Mul", {x, half}), ErfPlusOne(x)}),
                             Add("Mul", {x, Add("Mul", {half, ErfPlusOne(x)})})}) {
    EXPECT_THAT(FusedSteps(gelu), ElementsAre("Gelu"));
  }
}

TEST_F(FloatFusion, LeavesWhatOnlyLooksLikeGelu) {
  const ValueId x = Data({3, 19});
  const ValueId half = Number(0.5);
  for (const ValueId other : {Add("Mul", {Add("Mul", {x, ErfPlusOne(x, 1.5)}), half}),
                              Add("Mul", {Add("Mul", {Data({3, 19}), ErfPlusOne(x)}), half}),
                              Add("Add", {Add("Mul", {x, ErfPlusOne(x)}), half})}) {
    EXPECT_THAT(FusedSteps(other), Not(Contains("Gelu")));
  }
}

TEST_F(FloatFusion, TakesScaleAndMaskIntoSoftmax) {
  const ValueId scores = Data({2, 3, 9, 9});
  const auto attention = [&](Shape mask) {
    return Add("Softmax", {Add("Add", {Data(std::move(mask)), Add("Div", {scores, Number(3)})})});
  };
  EXPECT_THAT(FusedSteps(attention({2, 1, 1, 9})), ElementsAre("MaskedSoftmax"));
  EXPECT_THAT(FusedSteps(attention({9, 9})), ElementsAre("MaskedSoftmax"));
  EXPECT_THAT(FusedSteps(attention({9, 1})), ElementsAre("Elementwise", "Softmax"));
  EXPECT_THAT(FusedSteps(Add("Softmax", {Add("Mul", {scores, Number(-2)})})),
              ElementsAre("MaskedSoftmax"));
}

TEST_F(FloatFusion, MakesAResidualBlockOneConv) {
  const ValueId x = Data({2, 8, 5, 5});
  const ValueId conv = Add("Conv", {x, Weights({8, 8, 3, 3})}, {{"pads", Shape{1, 1, 1, 1}}});
  const ValueId sum = Add("Add", {x, Add("Add", {conv, Weights({8, 1, 1})})});
  EXPECT_THAT(FusedSteps(Add("Clip", {sum, Number(-1), Number(2)})),
              ElementsAre("Transpose", "Conv", "Transpose"));
}

TEST_F(FloatFusion, MakesAFeedForwardLayerTwoProducts) {
  const ValueId x = Data({2, 5, 8});
  const auto dense = [&](ValueId input, int64_t depth, int64_t width) {
    return Add("Add", {Add("MatMul", {input, Weights({depth, width})}), Weights({width})});
  };
  const ValueId sum = Add("Add", {dense(Add("Gelu", {dense(x, 8, 19)}), 19, 8), x});
  EXPECT_THAT(FusedSteps(Add("Relu", {sum})), ElementsAre("MatMul", "MatMul"));
}

TEST_F(FloatFusion, KeepsTheResultOfAnyEpilogue) {
  for (int round = 0; round < 120; ++round) {
    graph = {};
    inputs.clear();
    const int64_t groups = random_.Pick({1, 1, 3, 16});
    const int64_t depth = groups == 16 ? 1 : random_.Pick({1, 3, 8});
    const int64_t channels = groups * (groups == 16 ? 1 : random_.Pick({1, 5, 8}));
    ValueId result = kOmitted;
    Shape shape;
    Shape bias = {channels};
    if (random_.OneIn(2)) {
      WindowCase window = RandomWindow(random_);
      window.attributes["group"] = groups;
      result = Add("Conv",
                   {Data(Join({2, groups * depth}, window.spatial)),
                    Weights(Join({channels, depth}, window.kernel))},
                   window.attributes);
      shape = Join({2, channels}, window.window.OutputShape());
      bias.resize(shape.size() - 1, 1);
    } else {
      shape = {random_.Int(1, 2), random_.Pick({1, 7}), channels};
      result = Add("MatMul", {Data({shape[0], shape[1], depth}),
                              random_.OneIn(2) ? Weights({depth, channels})
                                               : Data({shape[0], depth, channels})});
    }
    if (random_.OneIn(2)) result = Add("Add", {result, Weights(bias)});
    if (random_.OneIn(3)) result = Add("Gelu", {result});
    if (random_.OneIn(2)) result = Add("Add", {Data(shape), result});
    if (random_.OneIn(2))
      result = Add("Clip", {result, Number(random_.Pick({0.0F, -1.0F})),
                            random_.OneIn(2) ? Number(1) : kOmitted});
    SCOPED_TRACE(round);
    FusedSteps(result);
  }
}

TEST_F(FloatFusion, DoesNotTakeARowConstantForABias) {
  const ValueId product = Add("MatMul", {Data({4, 4}), Weights({4, 4})});
  EXPECT_THAT(FusedSteps(Add("Add", {product, Weights({4, 1})})), ElementsAre("MatMul", "Add"));
}

TEST_F(FloatFusion, GemmScalesAndTransposes) {
  Output(Add(
      "Gemm",
      {Input(Tensor::Of<float>({2, 1}, {1, 10})), Constant(Tensor::Of<float>({2, 2}, {1, 2, 3, 4})),
       Constant(Tensor::Vector<float>({1, -1}))},
      {{"transA", int64_t{1}}, {"transB", int64_t{1}}, {"alpha", 2.0F}, {"beta", 100.0F}}));
  EXPECT_EQ(OnlyOutput(*this), Tensor::Of<float>({1, 2}, {142, -14}));
}

// Odd sizes put each request of a batch at another alignment.
TEST_F(FloatFusion, GivesTheSameBytesAnywhereInABatch) {
  const ValueId conv = Add("Conv", {Data({1, 3, 7, 7}), Weights({5, 3, 3, 3}), Weights({5})});
  const ValueId row = Add("MatMul", {Add("Flatten", {conv}), Weights({125, 37})});
  Output(Add("Softmax", {Add("LayerNormalization", {row, Weights({37})})}));
  const Tensor alone = OnlyOutput(*this);
  const auto program = *Program::Create(graph);
  std::vector<Call> calls(9, Call{inputs});
  Executor().Run(*program, calls);
  for (const Call& call : calls) {
    ASSERT_OK(call.status);
    EXPECT_EQ(Tensor::Copy(alone.info(), call.outputs[0].data()), alone);
  }
}

}  // namespace
}  // namespace octavo::testing
