#include <cmath>

#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

const std::optional<Tensor> kNone;

Tensor Row(const std::vector<float>& values) { return Tensor::Vector(values); }

Tensor ResizeTo(const Tensor& input, const Shape& sizes, AttributeMap attributes) {
  return Apply("Resize", {input, kNone, kNone, Tensor::Vector(sizes)}, std::move(attributes));
}

TEST(Resize, PlacesOutputsByEachCoordinateMode) {
  // Interpolating a ramp gives back each output's coordinate, held within the input.
  const auto coordinates = [](std::string mode, int64_t size) {
    return ResizeTo(Row({0, 1, 2}), {size},
                    {{"mode", "linear"}, {"coordinate_transformation_mode", std::move(mode)}});
  };
  EXPECT_EQ(coordinates("half_pixel", 6), Row({0, 0.25, 0.75, 1.25, 1.75, 2}));
  EXPECT_EQ(coordinates("asymmetric", 6), Row({0, 0.5, 1, 1.5, 2, 2}));
  EXPECT_EQ(coordinates("align_corners", 5), Row({0, 0.5, 1, 1.5, 2}));
  EXPECT_EQ(coordinates("half_pixel", 1), Row({1}));
  EXPECT_EQ(coordinates("pytorch_half_pixel", 1), Row({0}));
}

TEST(Resize, AlignsTheCornersOfTheRoundedSize) {
  EXPECT_EQ(Apply("Resize", {Row({0, 1, 2, 3, 4, 5, 6}), kNone, Row({0.5})},
                  {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}),
            Row({0, 3, 6}));
}

TEST(Resize, BreaksTiesByEachNearestMode) {
  const auto pick = [](std::string mode) {
    return ResizeTo(
        Row({0, 1}), {8},
        {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", std::move(mode)}});
  };
  EXPECT_EQ(pick("round_prefer_floor"), Row({0, 0, 0, 1, 1, 1, 1, 1}));
  EXPECT_EQ(pick("round_prefer_ceil"), Row({0, 0, 1, 1, 1, 1, 1, 1}));
  EXPECT_EQ(pick("floor"), Row({0, 0, 0, 0, 1, 1, 1, 1}));
  EXPECT_EQ(pick("ceil"), Row({0, 1, 1, 1, 1, 1, 1, 1}));
}

TEST(Resize, SeesATieThroughRoundingError) {
  // Output 19 of 76 lies at exactly 3.5 of 14, and float32 puts it just above.
  const Tensor ramp = Row({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13});
  const Tensor output = ResizeTo(ramp, {76}, {{"coordinate_transformation_mode", "asymmetric"}});
  EXPECT_EQ(output.ToFloats().at(19), 3);
}

TEST(Resize, TakesScalesSecondInOpset10) {
  EXPECT_EQ(Apply("Resize", {Row({1, 2, 3, 4}), Row({0.6})}, {}, 10), Row({1, 3}));
  EXPECT_EQ(Apply("Upsample", {Row({1, 2})}, {{"scales", std::vector{2.0F}}}, 7),
            Row({1, 1, 2, 2}));
  EXPECT_EQ(Apply("Upsample", {Row({1, 2}), Row({2})}, {}, 10), Row({1, 1, 2, 2}));
}

TEST(Resize, CubicKeepsAParabolaAwayFromTheEdges) {
  const std::vector<float> values = ResizeTo(Row({0, 1, 4, 9, 16}), {10},
                                             {{"mode", "cubic"},
                                              {"cubic_coeff_a", -0.5F},
                                              {"coordinate_transformation_mode", "asymmetric"}})
                                        .ToFloats();
  EXPECT_FLOAT_EQ(values.at(3), 1.5F * 1.5F);
  EXPECT_FLOAT_EQ(values.at(5), 2.5F * 2.5F);
}

TEST(Resize, AntialiasWidensTheFilter) {
  EXPECT_EQ(ResizeTo(Row({0, 0, 8, 0}), {2}, {{"mode", "linear"}, {"antialias", int64_t{1}}}),
            Row({1, 3}));
}

TEST(Resize, FillsWhatACropLeavesOutside) {
  EXPECT_EQ(Apply("Resize",
                  {Tensor::Of<float>({2, 3}, {0, 2, 4, 10, 12, 14}), Row({0.5, 1.25}), kNone,
                   Tensor::Vector<int64_t>({4})},
                  {{"mode", "linear"},
                   {"axes", Shape{-1}},
                   {"coordinate_transformation_mode", "tf_crop_and_resize"},
                   {"extrapolation_value", -1.0F}}),
            Tensor::Of<float>({2, 4}, {2, 3, 4, -1, 12, 13, 14, -1}));
}

TEST(Resize, KeepsTheAspectRatio) {
  Random random(1);
  const auto shape = [&](std::string policy) {
    return ResizeTo(Floats(random, {2, 4}), {6, 6}, {{"keep_aspect_ratio_policy", policy}}).shape();
  };
  EXPECT_EQ(shape("not_larger"), (Shape{3, 6}));
  EXPECT_EQ(shape("not_smaller"), (Shape{6, 12}));
}

TEST(Resize, RoundsEightBitResults) {
  EXPECT_EQ(ResizeTo(Tensor::Vector<int8_t>({-128, 127}), {4}, {{"mode", "linear"}}),
            Tensor::Vector<int8_t>({-128, -64, 63, 127}));
}

TEST(Resize, MatchesTheDirectFormulaInAnyLayout) {
  Random random(2);
  for (int round = 0; round < 100; ++round) {
    const Shape from = {random.Pick({1, 3, 19}), random.Int(1, 6), random.Int(1, 6)};
    const Shape to = {from[0], random.Int(1, 9), random.Int(1, 9)};
    const bool linear = random.OneIn(2);
    const Tensor input = Floats(random, from);
    // How much input position `source` adds to output position `target` along an axis.
    const auto weight = [&](int axis, int64_t target, int64_t source) {
      const float scale = static_cast<float>(to[axis]) / static_cast<float>(from[axis]);
      const float x = std::min<float>(target / scale, from[axis] - 1);
      return linear ? std::max(1 - std::abs(x - source), 0.0F) : std::floor(x) == source;
    };
    std::vector<float> expected(ElementCount(to));
    const int64_t plane = from[1] * from[2];
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      for (int64_t j = 0; j < plane; ++j) {
        expected[i] += input.data<float>()[i / to[2] / to[1] * plane + j] *
                       weight(1, i / to[2] % to[1], j / from[2]) *
                       weight(2, i % to[2], j % from[2]);
      }
    }

    TestGraph test;
    const Permutation order = random.Pick<Permutation>({{0, 1, 2}, {1, 2, 0}});
    const ValueId stored = test.Input(Apply("Transpose", {input}, {{"perm", order}}));
    test.Output(test.Add("Resize",
                         {test.Add("Transpose", {stored}, {{"perm", Inverse(order)}}), kOmitted,
                          kOmitted, test.Constant(Tensor::Vector(to))},
                         {{"mode", linear ? "linear" : "nearest"},
                          {"nearest_mode", "floor"},
                          {"coordinate_transformation_mode", "asymmetric"}}));
    ASSERT_TRUE(Near(OnlyOutput(test), Tensor::Of(to, expected), 1e-6)) << "round " << round;
  }
}

TEST(Resize, RefusesBadScalesAndSizes) {
  const auto scaled = [](float scale) {
    return RunOperator({.type = "Resize"}, {Row({1, 2}), kNone, Row({scale})});
  };
  EXPECT_TRUE(Fails(scaled(-1), kInvalid, "scale -1 must be positive"));
  EXPECT_TRUE(Fails(scaled(NAN), kInvalid, "must be finite"));
  EXPECT_TRUE(Fails(scaled(1e9), absl::StatusCode::kResourceExhausted, "filter taps"));
  EXPECT_TRUE(Fails(RunOperator({.type = "Resize"}, {Row({1})}), kInvalid, "exactly one of"));
}

}  // namespace
}  // namespace octavo::testing
