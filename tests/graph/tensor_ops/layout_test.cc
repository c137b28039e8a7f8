// Operators that run in any stored order give what they give on plain tensors, and move nothing.

#include <algorithm>

#include "tests/graph/tensor_ops/apply.h"

namespace octavo::testing {
namespace {

struct Case {
  std::string type;
  // After the data, whose shape is [2,3,4,5]. An empty one is the data again.
  Arguments constants;
  AttributeMap attributes;
  size_t outputs = 1;
};

std::vector<Case> Cases() {
  const AttributeMap on_axis_1 = {{"axis", int64_t{1}}};
  return {
      {"Sub", {Counting({3, 1, 1})}},
      {"Mul", {std::nullopt}},
      {"Less", {Counting({5})}},
      {"Clip", {Tensor::Scalar(-3.0f), Tensor::Scalar(4.0f)}},
      {"Concat", {Counting({2, 7, 4, 5}), std::nullopt}, on_axis_1},
      {"Concat", {std::nullopt}, {{"axis", int64_t{-1}}}},
      {"Split", {Ints({1, 0, 2})}, on_axis_1, 3},
      {"Slice", {Ints({1, -1}), Ints({3, 0}), Ints({1, 3}), Ints({1, -2})}},
      {"Pad", {Ints({0, 0, 1, 2, 0, 1, -1, 3}), Tensor::Scalar(9.0f)}},
      {"Pad", {Ints({0, 0, 1, 2, 0, 0, 2, 1})}, {{"mode", "reflect"}}},
      {"Tile", {Ints({1, 2, 1, 3})}},
      {"Expand", {Ints({3, 1, 1})}},
      {"Gather", {Ints({2, 0, -1, 1})}, on_axis_1},
      {"ReduceSum", {Ints({2, 3})}},
      {"ReduceMax", {Ints({0, -2})}},
      {"ReduceL1", {Ints({1})}},
      {"ArgMax", {}, on_axis_1},
      {"TopK", {Ints({2})}, on_axis_1, 2},
      {"CumSum", {Tensor::Scalar<int64_t>(2)}, {{"reverse", int64_t{1}}}},
  };
}

// Transposes a request input into the operator's data, and each of its results back.
TestGraph Between(const Case& test_case, const Permutation& order, Random& random) {
  const Tensor whole = random.Uniform({DataType::kInt32, Permute(Shape{2, 3, 4, 5}, order)}, -9, 9);
  TestGraph test;
  const ValueId data =
      test.Add("Transpose", {test.Input(Tensor::Of(whole.shape(), whole.ToFloats()))},
               {{"perm", Inverse(order)}});
  OperatorCall call{test_case.type, {data}, test_case.attributes, test_case.outputs};
  for (const auto& constant : test_case.constants)
    call.inputs.push_back(constant ? test.Constant(*constant) : data);
  const std::vector<ValueId> results = *AddOperator(test.graph, call);
  for (const ValueId result : results)
    test.Output(test.Add("Transpose", {result}, {{"perm", order}}));
  return test;
}

TEST(AnyLayout, GivesThePlainResultWithNoTranspose) {
  Random random(1);
  for (const Case& test_case : Cases()) {
    Permutation order = IdentityPermutation(4);
    do {
      SCOPED_TRACE(test_case.type + " in order " + FormatShape(order));
      const TestGraph test = Between(test_case, order, random);
      const auto plain = test.Run({.keep_layouts = false});
      const auto stored = test.Run();
      ASSERT_OK(plain);
      ASSERT_OK(stored);
      ASSERT_EQ(*stored, *plain);
      ASSERT_EQ(test.Steps(), std::vector{test_case.type});
    } while (std::ranges::next_permutation(order).found);
  }
}

TEST(AnyLayout, AMeanThatDropsItsAxesReadsChannelsLast) {
  TestGraph test;
  const ValueId image =
      test.Add("Transpose", {test.Input(Counting({1, 2, 2, 3}))}, {{"perm", Shape{0, 3, 1, 2}}});
  test.Output(
      test.Add("ReduceMean", {image, test.Constant(Ints({2, 3}))}, {{"keepdims", int64_t{0}}}));
  EXPECT_EQ(test.Steps(), std::vector<std::string>{"ReduceMean"});
  EXPECT_EQ(test.Run()->front(), Tensor::Of<float>({1, 3}, {4.5f, 5.5f, 6.5f}));
}

TEST(QuantizedData, IsPaddedWithItsZeroPoint) {
  TestGraph test;
  const ValueId scale = test.Constant(Tensor::Scalar(0.5f));
  const ValueId zero = test.Constant(Tensor::Scalar<uint8_t>(77));
  const ValueId real =
      test.Add("DequantizeLinear", {test.Input(Tensor::Vector<uint8_t>({1, 200})), scale, zero});
  test.Output(test.Add("QuantizeLinear",
                       {test.Add("Pad", {real, test.Constant(Ints({1, 1}))}), scale, zero}));
  EXPECT_EQ(test.Steps(), std::vector<std::string>{"Pad"});
  EXPECT_EQ(test.Run()->front(), Tensor::Vector<uint8_t>({77, 1, 200, 77}));
}

TEST(ShapeArithmetic, TakesNoStep) {
  TestGraph test;
  const ValueId x = test.Input(Counting({2, 3, 4}));
  const ValueId batch =
      test.Add("Gather", {test.Add("Shape", {x}), test.Constant(Tensor::Scalar<int64_t>(0))});
  const ValueId shape = test.Add(
      "Concat",
      {test.Add("Unsqueeze", {batch, test.Constant(Ints({0}))}), test.Constant(Ints({-1}))},
      {{"axis", int64_t{0}}});
  const ValueId one = test.Add("CastLike", {test.Constant(Ints({1})), x});
  test.Output(test.Add("Mul", {test.Add("Reshape", {x, shape}), one}));
  EXPECT_EQ(test.Steps(), std::vector<std::string>{"Mul"});
  EXPECT_EQ(test.Run()->front(), Counting({2, 12}));
}

}  // namespace
}  // namespace octavo::testing
