// Where NaN must come out, and where it must not.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

using ::testing::Each;
using ::testing::IsNan;
using ::testing::SizeIs;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Whole vectors and a partial one.
constexpr int64_t kWidth = 37;

Tensor Filled(Shape shape, float value) {
  return Tensor::Of(shape, std::vector<float>(ElementCount(shape), value));
}

class NotANumber : public ::testing::Test, public TestGraph {
 protected:
  ValueId Number(float value) { return Constant(Tensor::Scalar(value)); }

  void ExpectItPassesEachActivation(ValueId x) {
    for (const ValueId y :
         {Add("Relu", {x}), Add("Clip", {x, Number(0), Number(6)}),
          Add("Clip", {x, kOmitted, Number(1)}), Add("Gelu", {x}), Add("Relu", {Add("Gelu", {x})}),
          Add("Min", {x, Number(1)}), Add("Min", {Number(1), x}), Add("Max", {x, Number(1)}),
          Add("Max", {Number(1), x}), Add("LeakyRelu", {x}), Add("HardSigmoid", {x})}) {
      graph.outputs.clear();
      Output(y);
      for (const bool fuse : {false, true}) {
        EXPECT_THAT(OnlyOutput(*this, {.fuse = fuse}).ToFloats(),
                    AllOf(SizeIs(kWidth), Each(IsNan())))
            << "value " << y << ", fuse " << fuse;
      }
    }
  }

  Random random_{1};
};

TEST_F(NotANumber, PassesActivationsAlone) {
  ExpectItPassesEachActivation(Input(Filled({kWidth}, kNan)));
}

TEST_F(NotANumber, PassesActivationsAfterMatMul) {
  ExpectItPassesEachActivation(
      Add("MatMul", {Input(Filled({1, 3}, kNan)), Constant(Floats(random_, {3, kWidth}))}));
}

TEST_F(NotANumber, PassesActivationsAfterConv) {
  ExpectItPassesEachActivation(Add(
      "Conv", {Input(Filled({1, 2, 3, 3}, kNan)), Constant(Floats(random_, {kWidth, 2, 3, 3}))}));
}

TEST_F(NotANumber, PassesActivationsAfterDepthwiseConv) {
  ExpectItPassesEachActivation(
      Add("Conv", {Input(Filled({1, kWidth, 3}, kNan)), Constant(Floats(random_, {kWidth, 1, 3}))},
          {{"group", kWidth}}));
}

TEST_F(NotANumber, PassesActivationsAfterAnIntegerProduct) {
  const auto real = [&](ValueId bytes) { return Add("DequantizeLinear", {bytes, Number(0.5)}); };
  const ValueId product =
      Add("MatMul", {real(Input(random_.EightBit({DataType::kUint8, {1, 8}}))),
                     real(Constant(random_.EightBit({DataType::kInt8, {8, kWidth}})))});
  ExpectItPassesEachActivation(Add("Add", {product, Constant(Filled({kWidth}, kNan))}));
  ExpectItPassesEachActivation(Add("Add", {product, Input(Filled({1, kWidth}, kNan))}));
}

// Three queries of two keys. The first query sees only the second key, and the second sees none.
class MaskedQuery : public NotANumber {
 protected:
  ValueId queries_ = Input(Tensor::Of<float>({1, 1, 3, 1}, {1, 2, kNan}));
  ValueId keys_ = Input(Tensor::Of<float>({1, 1, 2, 1}, {3, 4}));
  ValueId values_ = Input(Tensor::Of<float>({1, 1, 2, 1}, {5, 6}));
  ValueId mask_ = Input(Tensor::Of<float>({3, 2}, {-kInfinity, 0, -kInfinity, -kInfinity, 0, 0}));

  void ExpectResult(ValueId result, const std::vector<float>& expected) {
    graph.outputs.clear();
    Output(result);
    for (const bool fuse : {false, true}) {
      EXPECT_TRUE(Near(OnlyOutput(*this, {.fuse = fuse}), Tensor::Of({1, 1, 3, 1}, expected), 0));
    }
  }
};

TEST_F(MaskedQuery, GivesZerosInAttention) {
  ExpectResult(Add("Attention", {queries_, keys_, values_, mask_}), {6, 0, kNan});
  const ValueId visible = Add("Equal", {mask_, Number(0)});
  ExpectResult(Add("Attention", {queries_, keys_, values_, visible}), {6, 0, kNan});
  ExpectResult(Add("Attention", {queries_, keys_, values_, visible}, {{"is_causal", int64_t{1}}}),
               {0, 0, kNan});
}

TEST_F(MaskedQuery, GivesNanThroughSoftmax) {
  const ValueId scores =
      Add("MatMul", {queries_, Add("Transpose", {keys_}, {{"perm", Shape{0, 1, 3, 2}}})});
  const ValueId weights = Add("Softmax", {Add("Add", {scores, mask_})});
  ExpectResult(Add("MatMul", {weights, values_}), {6, kNan, kNan});
  ExpectResult(
      Add("MatMul", {Add("Where", {Add("IsNaN", {weights}), Number(0), weights}), values_}),
      {6, 0, 0});
}

}  // namespace
}  // namespace octavo::testing
