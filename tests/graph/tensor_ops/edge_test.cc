// Values and arguments at the edges, which ONNX's own node tests leave out.

#include "tests/graph/tensor_ops/apply.h"

namespace octavo::testing {
namespace {

TEST(Integers, KeepAllSixtyFourBits) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  EXPECT_EQ(Apply("Add", {Ints({kOdd}), Ints({2})}), Ints({kOdd + 2}));
  EXPECT_EQ(Apply("Equal", {Ints({kOdd, kOdd}), Ints({kOdd - 1, kOdd})}).ToInts(), Shape({0, 1}));
  EXPECT_EQ(Apply("ReduceMax", {Ints({kOdd - 1, kOdd})}), Ints({kOdd}));
  EXPECT_EQ(Apply("Pow", {Ints({3, -1, 2}), Ints({39, -3, -1})}),
            Ints({4052555153018976267, -1, 0}));
  EXPECT_EQ(Apply("Greater", {Tensor::Scalar(~uint64_t{0}), Tensor::Scalar(uint64_t{1})}),
            Tensor::Scalar(true));
}

TEST(Integers, WrapAround) {
  EXPECT_EQ(Apply("Add", {Tensor::Scalar<int8_t>(127), Tensor::Scalar<int8_t>(1)}),
            Tensor::Scalar<int8_t>(-128));
  EXPECT_EQ(Apply("Div", {Ints({kInt64Min, -7}), Ints({-1, 2})}), Ints({kInt64Min, -3}));
  EXPECT_EQ(Apply("Mod", {Ints({kInt64Min, -7, 7}), Ints({-1, 2, -2})}), Ints({0, 1, -1}));
  EXPECT_EQ(Apply("Neg", {Ints({kInt64Min})}), Ints({kInt64Min}));
}

TEST(Integers, DivisionByZeroIsAnError) {
  EXPECT_TRUE(Refuses("Div", {Ints({1, 2}), Ints({1, 0})}, "division by zero"));
  EXPECT_TRUE(Refuses("Mod", {Ints({1, 2}), Ints({0})}, "division by zero"));
}

TEST(Cast, IsDefinedForEveryFloat) {
  const Tensor x = Floats({-1.9f, 1.9f, kNaN, kInf, -kInf, -0.0f});
  EXPECT_EQ(Apply("Cast", {x}, {{"to", int64_t{7}}}), Ints({-1, 1, 0, kInt64Max, kInt64Min, 0}));
  EXPECT_EQ(Apply("Cast", {x}, {{"to", int64_t{9}}}).ToInts(), Shape({1, 1, 1, 1, 1, 0}));
}

TEST(Types, MustSuitTheOperator) {
  EXPECT_TRUE(Refuses("Add", {Ints({1}), Floats({1})}, "int64 and float32"));
  EXPECT_TRUE(Refuses("Sqrt", {Ints({4})}, "int64"));
  EXPECT_TRUE(Refuses("And", {Ints({1}), Ints({1})}, "int64"));
  EXPECT_TRUE(Refuses("Where", {Ints({1}), Ints({1}), Ints({1})}, "must be bool"));
  EXPECT_TRUE(Refuses("Gather", {Floats({1}), Floats({0})}, "int32 or int64"));
}

TEST(OlderOpsets, TakeAttributesForInputs) {
  const Tensor x = Counting({1, 4});
  EXPECT_EQ(Apply("Clip", {x}, {{"min", 1.0f}, {"max", 2.0f}}, 10),
            Tensor::Of<float>({1, 4}, {1, 1, 2, 2}));
  EXPECT_EQ(Apply("Squeeze", {x}, {{"axes", Shape{0}}}, 11), Counting({4}));
  EXPECT_EQ(Apply("Unsqueeze", {x}, {{"axes", Shape{-1, 0}}}, 12), Counting({1, 1, 4, 1}));
  EXPECT_EQ(Apply("ReduceSum", {x}, {{"axes", Shape{1}}, {"keepdims", int64_t{0}}}, 12),
            Floats({6}));
  EXPECT_EQ(Apply("ReduceMean", {x}, {{"axes", Shape{0}}}, 17), x);
  EXPECT_EQ(Apply("Pad", {Floats({1})}, {{"pads", Shape{1, 0}}, {"value", 7.0f}}, 10),
            Floats({7, 1}));
  EXPECT_EQ(Apply("Slice", {Counting({4})}, {{"starts", Shape{1}}, {"ends", Shape{3}}}, 9),
            Floats({1, 2}));
  EXPECT_EQ(Apply("TopK", {Counting({4})}, {{"k", int64_t{2}}}, 9), Floats({3, 2}));
}

TEST(OlderOpsets, OneHotCountsFromTheEndSinceEleven) {
  const Arguments inputs = {Tensor::Scalar<int64_t>(-1), Ints({2}), Floats({0, 1})};
  EXPECT_EQ(Apply("OneHot", inputs, {}, 10), Floats({0, 0}));
  EXPECT_EQ(Apply("OneHot", inputs, {}, 11), Floats({0, 1}));
}

TEST(OlderOpsets, AttentionPadsAOneColumnMaskSinceTwentyFour) {
  const Tensor zeros = Tensor::Of<float>({1, 1, 2, 1}, {0, 0});
  const Arguments inputs = {zeros, zeros, Tensor::Of<float>({1, 1, 2, 1}, {2, 4}),
                            Tensor::Vector<bool>({true})};
  EXPECT_EQ(Apply("Attention", inputs, {}, 23).ToFloats(), std::vector<float>({3, 3}));
  EXPECT_EQ(Apply("Attention", inputs, {}, 24).ToFloats(), std::vector<float>({2, 2}));
}

TEST(OlderOpsets, AttributesAreRefusedOnceTheyAreInputs) {
  EXPECT_TRUE(
      Fails(RunOperator({.type = "ReduceMean", .attributes = {{"axes", Shape{0}}}, .opset = 18},
                        {Counting({2, 2})}),
            absl::StatusCode::kUnimplemented, "attribute 'axes'"));
}

TEST(Reshape, CopiesAndInfersSizes) {
  EXPECT_EQ(Apply("Reshape", {Counting({2, 3, 4}), Ints({0, -1})}), Counting({2, 12}));
  EXPECT_EQ(Apply("Reshape", {Counting({0, 3, 4}), Ints({0, -1})}).shape(), Shape({0, 12}));
  EXPECT_EQ(Apply("Reshape", {Counting({0, 3, 4}), Ints({-1, 6})}).shape(), Shape({0, 6}));
  EXPECT_TRUE(Refuses("Reshape", {Counting({6}), Ints({4, -1})}, "cannot reshape [6] to [4,-1]"));
  EXPECT_TRUE(Refuses("Reshape", {Counting({6}), Ints({-1, -1})}, "negative"));
  EXPECT_TRUE(Refuses("Reshape", {Counting({6}), Ints({kInt64Max, 2})}, "limit"));
}

TEST(Slice, ClampsAnyBoundsAndSteps) {
  const auto slice = [](int64_t start, int64_t end, int64_t step) {
    return Apply("Slice", {Counting({5}), Ints({start}), Ints({end}), std::nullopt, Ints({step})});
  };
  EXPECT_EQ(slice(kInt64Min, kInt64Max, 2), Floats({0, 2, 4}));
  EXPECT_EQ(slice(kInt64Max, kInt64Min, -2), Floats({4, 2, 0}));
  EXPECT_EQ(slice(1, kInt64Max, kInt64Max), Floats({1}));
  EXPECT_EQ(slice(-2, kInt64Min, kInt64Min), Floats({3}));
  EXPECT_EQ(slice(3, 1, 1), Floats({}));
}

TEST(Pad, CropsAndRepeats) {
  const auto pad = [](const std::string& mode, int64_t before, int64_t after) {
    return Apply("Pad", {Floats({1, 2, 3}), Ints({before, after})}, {{"mode", mode}});
  };
  EXPECT_EQ(pad("constant", -1, 2), Floats({2, 3, 0, 0}));
  EXPECT_EQ(pad("constant", -4, 3), Floats({0, 0}));
  EXPECT_EQ(pad("edge", 2, -1), Floats({1, 1, 1, 2}));
  EXPECT_EQ(pad("reflect", 5, 0), Floats({2, 1, 2, 3, 2, 1, 2, 3}));
  EXPECT_EQ(pad("wrap", 0, 4), Floats({1, 2, 3, 1, 2, 3, 1}));
  EXPECT_TRUE(Refuses("Pad", {Floats({}), Ints({1, 1})}, "no elements", {{"mode", "edge"}}));
  EXPECT_TRUE(Refuses("Pad", {Floats({1}), Ints({-1, -1})}, "crops"));
}

TEST(Indices, OutOfRangeAreErrors) {
  const Tensor x = Counting({3});
  for (const int64_t index : {int64_t{3}, int64_t{-4}, kInt64Min}) {
    const std::string message = absl::StrCat("index ", index, " is out of range");
    EXPECT_TRUE(Refuses("Gather", {x, Ints({0, index})}, message));
    EXPECT_TRUE(Refuses("GatherElements", {x, Ints({index})}, message));
    EXPECT_TRUE(Refuses("GatherND", {x, Ints({index})}, message));
    EXPECT_TRUE(Refuses("ScatterElements", {x, Ints({index}), Floats({1})}, message));
    EXPECT_TRUE(Refuses("ScatterND", {x, Ints({index}), Tensor::Scalar(1.0f)}, message));
  }
}

TEST(Ranking, BreaksTiesByIndexAndRanksNaNFirst) {
  const auto top = RunOperator({.type = "TopK", .outputs = 2},
                               {Floats({-0.0f, 2, kNaN, 0, 2, -kInf}), Ints({5})});
  ASSERT_OK(top);
  EXPECT_EQ((*top)[1], Ints({2, 1, 4, 0, 3}));
  EXPECT_EQ(Apply("ArgMax", {Floats({1, 5, 5, 2})}), Ints({1}));
  EXPECT_EQ(Apply("ArgMax", {Floats({1, 5, 5, 2})}, {{"select_last_index", int64_t{1}}}),
            Ints({2}));
  EXPECT_EQ(Apply("ArgMin", {Floats({1, kNaN, 0})}), Ints({1}));
}

TEST(HugeResults, AreRefusedBeforeAnyAllocation) {
  constexpr int64_t kHuge = int64_t{1} << 38;
  const Tensor one = Floats({1});
  const std::vector<std::pair<std::string, Arguments>> calls = {
      {"Expand", {one, Ints({kHuge})}},
      {"Tile", {one, Ints({kHuge})}},
      {"Pad", {one, Ints({kHuge, 0})}},
      {"ConstantOfShape", {Ints({kHuge})}},
      {"Range", {Ints({0}), Ints({kHuge}), Ints({1})}},
      {"OneHot", {Ints({0}), Ints({kHuge}), Floats({0, 1})}},
  };
  for (const auto& [type, inputs] : calls) {
    EXPECT_TRUE(
        Fails(RunOperator({.type = type}, inputs), absl::StatusCode::kResourceExhausted, "limit"))
        << type;
  }
}

TEST(Einsum, ChainsProductsAndNamesWhatItLacks) {
  const Tensor x = Counting({2, 2});
  EXPECT_EQ(Apply("Einsum", {x, x, x}, {{"equation", "ij, jk, kl -> li"}}),
            Tensor::Of<float>({2, 2}, {6, 22, 11, 39}));
  EXPECT_TRUE(Refuses("Einsum", {x}, "input 0 has rank 2", {{"equation", "ijk->i"}}));
  EXPECT_TRUE(Fails(RunOperator({.type = "Einsum", .attributes = {{"equation", "ii->i"}}}, {x}),
                    absl::StatusCode::kUnimplemented, "diagonal"));
}

}  // namespace
}  // namespace octavo::testing
