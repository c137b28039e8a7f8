// The vector loops of TensorFlow's arithmetic, at each width, against wide scalar formulas.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/cpu/affine.h"
#include "kernels/cpu/rescale_chain.h"
#include "kernels/cpu/vector_width.h"
#include "tests/support/random.h"

namespace octavo::cpu {
namespace {

using testing::Random;

constexpr int32_t kMin = std::numeric_limits<int32_t>::min();
constexpr int32_t kMax = std::numeric_limits<int32_t>::max();

class ArithmeticTest : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    LimitVectorWidth(GetParam());
    if (VectorBits() < GetParam()) GTEST_SKIP() << "This CPU lacks such vectors";
  }
  void TearDown() override { LimitVectorWidth(512); }

  int32_t AnyInt32() {
    if (random_.OneIn(4)) return random_.Pick({kMin, kMax, 0, -1});
    return static_cast<int32_t>(random_.Int(kMin, kMax) >> random_.Int(0, 28));
  }

  RescaleRule AnyRule(bool multiplies) {
    const double factor = std::ldexp(random_.Float(1, 2), static_cast<int>(random_.Int(-36, 33)));
    const auto [min, max] = std::minmax({AnyInt32(), AnyInt32()});
    return RescaleRule::Scale(multiplies ? factor : 1, AnyInt32()).Then(AnyInt32(), min, max);
  }

  Random random_{1};
};

int32_t Reference(const RescaleRule& rule, int32_t x, int32_t addend = 0) {
  const __int128 product = (__int128{x} - rule.zero_point) * rule.multiplier;
  const __int128 rounded = (product + (__int128{1} << (rule.shift - 1))) >> rule.shift;
  return static_cast<int32_t>(
      std::clamp<__int128>(rounded + rule.offset + addend, rule.min, rule.max));
}

TEST(RescaleRuleTest, JudgesTiesOnTheRoundedMultiplier) {
  EXPECT_EQ(Reference(RescaleRule::Scale(0.5, 0), -5), -2);
  EXPECT_EQ(Reference(RescaleRule::Scale(1.0 / 6, 0), 9), 1);
  EXPECT_EQ(Reference(RescaleRule::Scale(1 - 0x1p-40, 0), kMax), kMax);
  EXPECT_EQ(Reference(RescaleRule::Scale(0x1p-33, 0), kMax), 0);
  EXPECT_EQ(Reference(RescaleRule::Scale(0x1p40, 0), -3), kMin);
}

TEST_P(ArithmeticTest, RescaleNeverOverflows) {
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t count = random_.Int(1, 35);
    const int64_t first = random_.Int(0, 3);
    std::vector<RescaleRule> rules(first + count);
    std::vector<int32_t> input(count);
    std::vector<int32_t> addend(count);
    std::ranges::generate(rules, [&] { return AnyRule(true); });
    std::ranges::generate(input, [&] { return AnyInt32(); });
    std::ranges::generate(addend, [&] { return AnyInt32(); });
    const bool advances = random_.OneIn(2);
    const bool adds = random_.OneIn(2);

    std::vector<int32_t> output(count);
    RescaleStage(rules).Apply(input.data(), adds ? addend.data() : nullptr, count, first, advances,
                              output.data());
    for (int64_t i = 0; i < count; ++i) {
      const RescaleRule& rule = rules[first + (advances ? i : 0)];
      ASSERT_EQ(output[i], Reference(rule, input[i], adds ? addend[i] : 0)) << trial;
    }
  }
}

TEST_P(ArithmeticTest, AChainEqualsItsStagesOneByOne) {
  constexpr int64_t kChannels = 600;
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<int32_t> sums(kChannels);
    std::ranges::generate(sums, [&] { return AnyInt32(); });
    std::vector<int32_t> expected = sums;
    RescaleChain chain;
    for (const bool multiplies : {true, false, false}) {
      std::vector<RescaleRule> rules(random_.OneIn(2) ? 1 : kChannels);
      std::ranges::generate(rules, [&] { return AnyRule(multiplies); });
      const RescaleStage stage(rules);
      AppendStage(chain.stages, stage);
      for (int64_t c = 0; c < kChannels; ++c) expected[c] = Reference(stage.rule(c), expected[c]);
    }
    EXPECT_EQ(chain.stages.size(), 1U);
    std::vector<int32_t> output(kChannels);
    chain.Apply(sums.data(), 0, kChannels, nullptr, output.data());
    ASSERT_EQ(output, expected) << trial;
  }
}

TEST_P(ArithmeticTest, QuantizeRoundsAndSaturates) {
  const std::vector<float> input = {-2.5F, -1.5F, -0.5F,  0x1.fffffep-2F, 0.5F, 2.5F,
                                    2.75F, 1e30F, -1e30F, 0x1p23F + 1,    NAN};
  std::vector<double> table(QuantizeRule::kRows);
  QuantizeRule{.zero_point = 10, .min = -99, .max = kMax}.Store(table.data(), 1, 0);
  const auto quantize = [&](Rounding rounding) {
    std::vector<int32_t> output(input.size());
    AffineQuantize(input.data(), std::ssize(input), {table.data(), 1, false}, rounding,
                   output.data());
    return output;
  };
  constexpr int32_t kOdd = (1 << 23) + 11;
  EXPECT_EQ(quantize(Rounding::kDown),
            (std::vector{7, 8, 9, 10, 10, 12, 12, kMax, -99, kOdd, -99}));
  EXPECT_EQ(quantize(Rounding::kHalfAway),
            (std::vector{7, 8, 9, 10, 11, 13, 13, kMax, -99, kOdd, -99}));
  EXPECT_EQ(quantize(Rounding::kHalfEven),
            (std::vector{8, 8, 10, 10, 10, 12, 13, kMax, -99, kOdd, -99}));
}

TEST_P(ArithmeticTest, DequantizeSubtractsBeforeItRounds) {
  constexpr int64_t kChannels = 203;
  std::vector<double> table(DequantizeRule::kRows * kChannels);
  std::vector<int32_t> input;
  std::vector<float> expected;
  for (int64_t c = 0; c < kChannels; ++c) {
    const DequantizeRule rule{AnyInt32(), random_.Float(0, 2), random_.Float(-1, 1)};
    rule.Store(table.data(), kChannels, c);
    const int64_t centred = int64_t{input.emplace_back(AnyInt32())} - rule.zero_point;
    expected.push_back(static_cast<float>(centred) * rule.scale + rule.bias);
  }
  std::vector<float> output(kChannels);
  AffineDequantize(input.data(), kChannels, {table.data(), kChannels, true}, output.data());
  EXPECT_EQ(output, expected);
}

INSTANTIATE_TEST_SUITE_P(Widths, ArithmeticTest, ::testing::Values(128, 256, 512));

}  // namespace
}  // namespace octavo::cpu
