#include "kernels/reference/transpose.h"

#include <algorithm>

#include "tests/support/graphs.h"
#include "tests/support/random.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

TEST(Transpose, MatchesTheReferenceForAnyShapeAndElementSize) {
  Random random(1);
  for (int round = 0; round < 400; ++round) {
    Shape shape(random.Int(0, 5));
    int64_t count = 1;
    for (int64_t& size : shape) {
      size = count > 2000 ? random.Int(1, 3) : random.Pick({1, 2, 3, 3, 4, 15, 16, 17, 33, 70});
      count *= size;
    }
    Permutation permutation = IdentityPermutation(shape.size());
    for (size_t i = 1; i < shape.size(); ++i) {
      std::swap(permutation[i], permutation[random.Int(0, static_cast<int64_t>(i))]);
    }
    const DataType type =
        random.Pick({DataType::kUint8, DataType::kInt16, DataType::kFloat32, DataType::kInt64});
    const Tensor input = random.Uniform({type, shape}, 0, 255);
    const auto outputs =
        RunOperator({.type = "Transpose", .attributes = {{"perm", permutation}}}, {input});
    ASSERT_OK(outputs);
    ASSERT_EQ(outputs->front(), reference::Transpose(input, permutation))
        << FormatShape(shape) << FormatShape(permutation);
  }
}

TEST(Transpose, ReversesTheAxesByDefault) {
  const auto outputs =
      RunOperator({.type = "Transpose"}, {Tensor::Of<float>({2, 3}, {1, 2, 3, 4, 5, 6})});
  ASSERT_OK(outputs);
  EXPECT_EQ(outputs->front(), Tensor::Of<float>({3, 2}, {1, 4, 2, 5, 3, 6}));
}

TEST(Transpose, RefusesARepeatedAxis) {
  EXPECT_TRUE(Fails(RunOperator({.type = "Transpose", .attributes = {{"perm", Shape{0, 0}}}},
                                {Tensor::Of<float>({1, 2}, {1, 2})}),
                    absl::StatusCode::kInvalidArgument, "perm [0,0]"));
}

}  // namespace
}  // namespace octavo::testing
