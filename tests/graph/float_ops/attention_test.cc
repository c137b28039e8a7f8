#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

// Averages of values below 1, with weights that are a few roundings off.
constexpr double kTolerance = 1e-5;
constexpr float kHidden = -std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

// Attention is checked against its parts, run one by one, which have references of their own.
class AttentionTest : public ::testing::Test, public TestGraph {
 protected:
  void Draw() {
    graph = {};
    inputs.clear();
    batch_ = random_.Int(1, 2);
    heads_ = random_.Pick({1, 2, 6});
    queries_ = random_.Pick({1, 2, 7, 13, 50});
    keys_ = random_.Pick({1, 5, 16, 37, 130});
    depth_ = random_.Pick({1, 7, 16, 36});
    width_ = random_.Pick({1, 9, 16, 32});
  }

  ValueId Data(Shape shape) { return Input(Floats(random_, std::move(shape))); }
  ValueId Flags(Shape shape) {
    return Input(Apply("Greater", {Floats(random_, std::move(shape)), Tensor::Scalar(-0.5F)}));
  }
  ValueId Number(float value) { return Constant(Tensor::Scalar(value)); }
  ValueId Sizes(const Shape& sizes) { return Constant(Tensor::Vector(sizes)); }
  ValueId Reshape(ValueId x, const Shape& shape) { return Add("Reshape", {x, Sizes(shape)}); }
  ValueId Transpose(ValueId x, Shape order) {
    return Add("Transpose", {x}, {{"perm", std::move(order)}});
  }

  ValueId Projection(int64_t positions, int64_t features) {
    return Reshape(Data({batch_, positions, heads_ * features}),
                   {batch_, positions, heads_, features});
  }
  ValueId Heads(int64_t positions, int64_t features) {
    return Transpose(Projection(positions, features), {0, 2, 1, 3});
  }
  ValueId Merged(ValueId x) { return Reshape(Transpose(x, {0, 2, 1, 3}), {batch_, queries_, -1}); }
  ValueId Scores() {
    return Add("MatMul",
               {Heads(queries_, depth_), Transpose(Projection(keys_, depth_), {0, 2, 3, 1})});
  }
  ValueId Mixed(ValueId scores) {
    return Merged(Add("MatMul", {Add("Softmax", {scores}), Heads(keys_, width_)}));
  }

  // Each of the key or value heads `times` in a row.
  ValueId Repeated(ValueId x, int64_t times, int64_t features) {
    const ValueId copies = Add("Expand", {Add("Unsqueeze", {x, Sizes({2})}),
                                          Sizes({batch_, heads_ / times, times, keys_, features})});
    return Reshape(copies, {batch_, heads_, keys_, features});
  }

  Shape MaskShape() {
    Shape shape = {batch_, heads_, queries_, keys_};
    for (int64_t& size : shape) size = random_.OneIn(3) ? 1 : size;
    return {shape.begin() + random_.Pick({0, 0, 1, 2, 3}), shape.end()};
  }

  Tensor Result(ValueId output, bool fuse) {
    graph.outputs.clear();
    Output(output);
    return OnlyOutput(*this, {.fuse = fuse});
  }

  std::vector<std::string> FusedSteps(ValueId output) {
    EXPECT_TRUE(Near(Result(output, true), Result(output, false), kTolerance));
    return Steps();
  }

  void ExpectOneStep(absl::FunctionRef<ValueId()> make) {
    for (int round = 0; round < 40; ++round) {
      Draw();
      ASSERT_THAT(FusedSteps(make()), ElementsAre("FusedAttention")) << "round " << round;
    }
  }

  Random random_{1};
  int64_t batch_ = 2;
  int64_t heads_ = 3;
  int64_t queries_ = 5;
  int64_t keys_ = 7;
  int64_t depth_ = 4;
  int64_t width_ = 6;
};

TEST_F(AttentionTest, FusesAScaleAndMasksAfterTheProduct) {
  ExpectOneStep([&] {
    ValueId scores = Add("Div", {Scores(), Number(3)});
    if (random_.OneIn(3)) scores = Add("Mul", {Number(2), Add("Tanh", {scores})});
    if (random_.OneIn(2)) scores = Add("Where", {Flags(MaskShape()), scores, Number(kLowest)});
    if (random_.OneIn(3)) scores = Add("Where", {Flags(MaskShape()), Number(kHidden), scores});
    if (random_.OneIn(2)) scores = Add("Add", {scores, Data(MaskShape())});
    if (random_.OneIn(2)) {
      const Shape whole = {batch_, heads_, queries_, keys_};
      scores = Add("Add", {Add("Expand", {Data(MaskShape()), Sizes(whole)}), scores});
    }
    return Mixed(scores);
  });
}

// As PyTorch exports scaled_dot_product_attention.
TEST_F(AttentionTest, FusesScalesBeforeTheProductAndAFilterOfNan) {
  ExpectOneStep([&] {
    const ValueId scale = Data({1});
    const ValueId stacked = Reshape(Heads(keys_, depth_), {-1, keys_, depth_});
    const ValueId keys = Reshape(Transpose(stacked, {0, 2, 1}), {batch_, heads_, depth_, keys_});
    const ValueId scores =
        Add("MatMul", {Add("Mul", {Heads(queries_, depth_), scale}), Add("Mul", {keys, scale})});
    const Tensor mask =
        Apply("Where", {Apply("Less", {Floats(random_, MaskShape()), Tensor::Scalar(0.0F)}),
                        Tensor::Scalar(0.0F), Tensor::Scalar(kHidden)});
    const ValueId weights = Add("Softmax", {Add("Add", {scores, Input(mask)})});
    const ValueId filtered = Add("Where", {Add("IsNaN", {weights}), Number(0), weights});
    return Merged(Add("MatMul", {filtered, Heads(keys_, width_)}));
  });
}

TEST_F(AttentionTest, FusesHeadsThatAreStackedWithTheBatch) {
  ExpectOneStep([&] {
    const auto stacked = [&](int64_t positions, int64_t features) {
      return Reshape(Heads(positions, features), {-1, positions, features});
    };
    const ValueId scores =
        Add("MatMul", {stacked(queries_, depth_), Transpose(stacked(keys_, depth_), {0, 2, 1})});
    const ValueId masked =
        Add("Add", {Reshape(scores, {batch_, heads_, queries_, keys_}), Data(MaskShape())});
    const ValueId weights = Add("Softmax", {Reshape(masked, {-1, queries_, keys_})});
    return Merged(Reshape(Add("MatMul", {weights, stacked(keys_, width_)}),
                          {batch_, heads_, queries_, width_}));
  });
}

TEST_F(AttentionTest, FusesHeadsThatShareTheirKeys) {
  ExpectOneStep([&] {
    const int64_t times = heads_ == 6 ? random_.Pick({2, 3, 6}) : heads_;
    const auto shared = [&](int64_t features) {
      return Repeated(Data({batch_, heads_ / times, keys_, features}), times, features);
    };
    const ValueId scores =
        Add("MatMul", {Heads(queries_, depth_), Transpose(shared(depth_), {0, 1, 3, 2})});
    return Merged(Add("MatMul", {Add("Softmax", {scores}), shared(width_)}));
  });
}

TEST_F(AttentionTest, ReadsOperandsInAnyOrderOfAxes) {
  ExpectOneStep([&] {
    const auto shuffled = [&](const Shape& shape) {
      Permutation order = IdentityPermutation(4);
      for (int64_t i = 3; i > 0; --i) std::swap(order[i], order[random_.Int(0, i)]);
      return Transpose(Data(Permute(shape, Inverse(order))), order);
    };
    const ValueId scores = Add("MatMul", {shuffled({batch_, heads_, queries_, depth_}),
                                          shuffled({batch_, heads_, depth_, keys_})});
    return Add("MatMul", {Add("Softmax", {scores}), shuffled({batch_, heads_, keys_, width_})});
  });
}

TEST_F(AttentionTest, KeepsAMaskWithTheStackThatItWasMadeFor) {
  const ValueId restacked = Reshape(Scores(), {heads_, batch_, queries_, keys_});
  const ValueId masked = Add("Add", {restacked, Data({batch_, queries_, keys_})});
  EXPECT_THAT(FusedSteps(Mixed(Reshape(masked, {batch_, heads_, queries_, keys_}))),
              Contains("MatMul"));
}

TEST_F(AttentionTest, LeavesKeysThatTheBatchShares) {
  const ValueId scores = Add("MatMul", {Heads(queries_, depth_), Data({heads_, depth_, keys_})});
  EXPECT_THAT(FusedSteps(Mixed(scores)), Not(Contains("FusedAttention")));
  const ValueId tiled =
      Add("Expand", {Data({1, heads_, depth_, keys_}), Sizes({batch_, heads_, depth_, keys_})});
  EXPECT_THAT(FusedSteps(Mixed(Add("MatMul", {Heads(queries_, depth_), tiled}))),
              ElementsAre("Expand", "FusedAttention"));
}

TEST_F(AttentionTest, LeavesWeightsThatAreAlsoAnOutput) {
  const ValueId weights = Add("Softmax", {Scores()});
  Output(Add("MatMul", {weights, Heads(keys_, width_)}));
  Output(weights);
  EXPECT_THAT(Steps(), Not(Contains("FusedAttention")));
}

TEST_F(AttentionTest, OperatorEqualsItsParts) {
  for (int round = 0; round < 80; ++round) {
    Draw();
    const int64_t times = heads_ == 6 ? random_.Pick({1, 2, 6}) : 1;
    const int64_t past = random_.OneIn(2) ? random_.Int(0, keys_ - 1) : -1;
    const int64_t first = std::max<int64_t>(past, 0);
    const bool packed = random_.OneIn(2);
    const bool causal = random_.OneIn(2);
    const auto stated = [&](ValueId x, int64_t positions) {
      return packed ? Reshape(Transpose(x, {0, 2, 1, 3}), {batch_, positions, -1}) : x;
    };
    const auto part = [&](ValueId x, int64_t begin, int64_t end) {
      return Add("Slice", {x, Sizes({begin}), Sizes({end}), Sizes({2})});
    };
    const ValueId queries = Data({batch_, heads_, queries_, depth_});
    const ValueId keys = Data({batch_, heads_ / times, keys_, depth_});
    const ValueId values = Data({batch_, heads_ / times, keys_, width_});
    Shape mask_shape = MaskShape();
    mask_shape.back() = keys_;
    const ValueId mask = random_.OneIn(2) ? Data(mask_shape) : kOmitted;
    const ValueId whole = Add(
        "Attention",
        {stated(queries, queries_), stated(part(keys, first, keys_), keys_ - first),
         stated(part(values, first, keys_), keys_ - first), mask,
         past < 0 ? kOmitted : part(keys, 0, past), past < 0 ? kOmitted : part(values, 0, past)},
        {{"q_num_heads", heads_},
         {"kv_num_heads", heads_ / times},
         {"is_causal", int64_t{causal}}});

    ValueId scores =
        Add("MatMul", {queries, Transpose(Repeated(keys, times, depth_), {0, 1, 3, 2})});
    scores = Add("Div", {scores, Number(std::sqrt(static_cast<float>(depth_)))});
    if (mask != kOmitted) scores = Add("Add", {scores, mask});
    if (causal) {
      const Tensor hidden =
          Tensor::Of({queries_, keys_}, std::vector<float>(queries_ * keys_, kHidden));
      const ValueId later = Add("Trilu", {Constant(hidden), Constant(Tensor::Scalar(first + 1))});
      scores = Add("Add", {scores, later});
    }
    const ValueId parts =
        Add("MatMul", {Add("Softmax", {scores}), Repeated(values, times, width_)});
    ASSERT_TRUE(Near(Result(whole, true), Result(stated(parts, queries_), false), kTolerance))
        << "round " << round;
  }
}

TEST_F(AttentionTest, OperatorHidesTheKeysPastAShortMask) {
  const auto run = [](const Tensor& mask, int opset) {
    const Tensor zeros = Tensor::Of<float>({1, 1, 3, 1}, {0, 0, 0});
    return Apply("Attention",
                 {Tensor::Of<float>({1, 1, 1, 1}, {0}), zeros,
                  Tensor::Of<float>({1, 1, 3, 1}, {2, 4, 6}), mask},
                 {}, opset);
  };
  const auto mean = [](float value) { return Tensor::Of<float>({1, 1, 1, 1}, {value}); };
  EXPECT_TRUE(Near(run(Tensor::Vector<float>({0, 0}), 24), mean(3), kTolerance));
  EXPECT_TRUE(Near(run(Tensor::Vector<float>({0}), 24), mean(2), kTolerance));
  EXPECT_TRUE(Near(run(Tensor::Vector<float>({0}), 23), mean(4), kTolerance));
}

TEST_F(AttentionTest, OperatorGivesZerosWithNoKeys) {
  const Tensor none = Floats(random_, {1, 1, 0, 2});
  EXPECT_EQ(Apply("Attention", {Floats(random_, {1, 1, 1, 2}), none, none}),
            Tensor::Of<float>({1, 1, 1, 2}, {0, 0}));
}

TEST_F(AttentionTest, OperatorRefusesOperandsThatDoNotFit) {
  const auto fails = [&](const std::vector<Shape>& shapes, std::string_view words) {
    std::vector<std::optional<Tensor>> operands;
    for (const Shape& shape : shapes) operands.emplace_back(Floats(random_, shape));
    return Fails(RunOperator({.type = "Attention"}, operands), kInvalid, words);
  };
  const Shape x = {1, 2, 3, 4};
  EXPECT_TRUE(fails({{1, 3, 3, 4}, x, x}, "3 query heads do not divide among 2"));
  EXPECT_TRUE(fails({{1, 2, 3, 5}, x, x}, "must agree"));
  EXPECT_TRUE(fails({x, x, {1, 2, 2, 4}}, "must agree"));
  EXPECT_TRUE(fails({{1, 3, 8}, x, x}, "divide into 0 heads"));
  EXPECT_TRUE(fails({x, x, x, {3, 4}}, "a mask of shape [3,4]"));
  EXPECT_TRUE(fails({x, x, x, {2, 3}}, "a mask of shape [2,3]"));
}

TEST_F(AttentionTest, NeedsMemoryLinearInTheLength) {
  batch_ = heads_ = 1;
  queries_ = keys_ = 2048;
  Output(Mixed(Scores()));
  // The scores take 16 MiB.
  EXPECT_OK(TestGraph::Run({.max_arena_bytes = 1 << 20}));
  EXPECT_FALSE(TestGraph::Run({.fuse = false, .max_arena_bytes = 1 << 20}).ok());
}

}  // namespace
}  // namespace octavo::testing
