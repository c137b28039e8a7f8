// The vectorized float32 paths, against plain loops and the C library.

#include <cmath>
#include <functional>
#include <map>

#include "kernels/parallel.h"
#include "tests/graph/tensor_ops/apply.h"

namespace octavo::testing {
namespace {

using VectorTest = VectorWidthTest;
INSTANTIATE_TEST_SUITE_P(Bits, VectorTest, ::testing::Values(128, 256, 512));

// The same rank or lower, with some sizes set to 1.
Shape Narrowed(Random& random, Shape shape) {
  for (int64_t& size : shape) size = random.OneIn(3) ? 1 : size;
  if (random.OneIn(3)) shape.erase(shape.begin(), shape.begin() + random.Int(0, std::ssize(shape)));
  return shape;
}

// Has ties, zeros, infinities and NaN.
Tensor AwkwardFloats(Random& random, const Shape& shape) {
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) {
    value =
        random.OneIn(4) ? random.Pick({0.0f, 1.0f, -2.0f, kInf, -kInf, kNaN}) : random.Float(-9, 9);
  }
  return Tensor::Of(shape, values);
}

using BinaryFunction = std::function<float(float, float)>;

void ExpectBroadcasts(const std::string& type, const BinaryFunction& function, const Tensor& a,
                      const Tensor& b) {
  const Shape shape = *Broadcast(a.shape(), b.shape());
  std::vector<float> expected(ElementCount(shape));
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    expected[i] = function(a.data<float>()[BroadcastIndex(a.shape(), shape, i)],
                           b.data<float>()[BroadcastIndex(b.shape(), shape, i)]);
  }
  const Tensor got = Apply(type, {a, b});
  EXPECT_TRUE(Near(Tensor::Of(got.shape(), got.ToFloats()), Tensor::Of(shape, expected), 0))
      << type << " of " << FormatShape(a.shape()) << " and " << FormatShape(b.shape());
}

TEST_P(VectorTest, BinaryOperatorsAreExactUnderAnyBroadcast) {
  const std::map<std::string, BinaryFunction> functions = {
      {"Add", std::plus<>()},
      {"Sub", std::minus<>()},
      {"Mul", std::multiplies<>()},
      {"Div", std::divides<>()},
      {"Max", [](float a, float b) { return std::isunordered(a, b) ? kNaN : std::max(a, b); }},
      {"Min", [](float a, float b) { return std::isunordered(a, b) ? kNaN : std::min(a, b); }},
      {"PRelu", [](float a, float b) { return a < 0 ? a * b : a; }},
      {"Equal", std::equal_to<>()},
      {"Less", std::less<>()},
      {"LessOrEqual", std::less_equal<>()},
      {"Greater", std::greater<>()},
      {"GreaterOrEqual", std::greater_equal<>()},
  };
  Random random(1);
  for (const auto& [type, function] : functions) {
    for (int trial = 0; trial < 30; ++trial) {
      const Shape shape = RandomShape(random);
      const Tensor a = AwkwardFloats(random, Narrowed(random, shape));
      ExpectBroadcasts(type, function, a, AwkwardFloats(random, Narrowed(random, shape)));
    }
  }
}

TEST_P(VectorTest, ThreadsMaySplitRowsAnywhere) {
  Random random(2);
  const int threads = KernelThreads();
  SetKernelThreads(3);
  for (const auto& [left, right] :
       {std::pair<Shape, Shape>{{181, 191, 3}, {3}}, {{7, 61, 251}, {7, 1, 251}}, {{100003}, {}}}) {
    ExpectBroadcasts("Sub", std::minus<>(), AwkwardFloats(random, left),
                     AwkwardFloats(random, right));
  }
  SetKernelThreads(threads);
}

TEST_P(VectorTest, WhereBroadcastsEachInputOfAnyType) {
  Random random(3);
  for (int trial = 0; trial < 100; ++trial) {
    const Shape widest = RandomShape(random);
    const DataType type =
        random.Pick({DataType::kFloat32, DataType::kInt32, DataType::kInt64, DataType::kUint8});
    const Tensor condition =
        Apply("Cast", {random.Uniform({DataType::kInt32, Narrowed(random, widest)}, 0, 1)},
              {{"to", int64_t{9}}});
    const Tensor a = random.Uniform({type, Narrowed(random, widest)}, 0, 99);
    const Tensor b = random.Uniform({type, Narrowed(random, widest)}, 100, 199);
    const Tensor got = Apply("Where", {condition, a, b});
    const std::vector<float> if_true = a.ToFloats();
    const std::vector<float> if_false = b.ToFloats();
    std::vector<float> expected(got.count());
    for (int64_t i = 0; i < got.count(); ++i) {
      const auto at = [&](const Tensor& input) {
        return BroadcastIndex(input.shape(), got.shape(), i);
      };
      expected[i] = condition.data<bool>()[at(condition)] ? if_true[at(a)] : if_false[at(b)];
    }
    ASSERT_EQ(got.shape(), *Broadcast(condition.shape(), *Broadcast(a.shape(), b.shape())));
    ASSERT_EQ(got.ToFloats(), expected);
  }
}

// The error in units of the last place of the right answer, or of x itself.
double WorstUlps(const std::string& type, double (*function)(double), float low, float high,
                 bool of_x = false) {
  Random random(4);
  std::vector<float> inputs(200003);
  for (float& x : inputs)
    x = random.Float(low, high) * (random.OneIn(4) ? std::exp2(-random.Float(0, 30)) : 1);
  const Tensor got = Apply(type, {Floats(inputs)});
  double worst = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double expected = function(inputs[i]);
    const double unit = std::ldexp(1.0, std::ilogb(of_x ? inputs[i] : expected) - 23);
    const double error = std::abs(got.data<float>()[i] - expected) / unit;
    if (!(error <= worst)) worst = std::isnan(error) ? kInf : error;
  }
  return worst;
}

TEST_P(VectorTest, TranscendentalsKeepTheirStatedBounds) {
  EXPECT_LE(WorstUlps("Exp", exp, -86, 88.7f), 2);
  EXPECT_LE(WorstUlps("Erf", erf, -6, 6), 8);
  EXPECT_LE(WorstUlps("Tanh", tanh, -12, 12), 8);
  EXPECT_LE(WorstUlps("Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, -80, 30), 4);
  EXPECT_LE(
      WorstUlps(
          "Gelu", [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); }, -9, 9, true),
      8);
}

TEST_P(VectorTest, ActivationsHandleTheEndsOfTheRange) {
  const Tensor x = Floats({-kInf, -3e38f, -200, 0, 200, 3e38f, kInf, kNaN});
  const std::map<std::string, std::vector<float>> expected = {
      {"Exp", {0, 0, 0, 1, kInf, kInf, kInf, kNaN}},
      {"Erf", {-1, -1, -1, 0, 1, 1, 1, kNaN}},
      {"Tanh", {-1, -1, -1, 0, 1, 1, 1, kNaN}},
      {"Sigmoid", {0, 0, 0, 0.5f, 1, 1, 1, kNaN}},
      {"HardSigmoid", {0, 0, 0, 0.5f, 1, 1, 1, kNaN}},
      {"Relu", {0, 0, 0, 0, 200, 3e38f, kInf, kNaN}},
  };
  for (const auto& [type, values] : expected)
    EXPECT_TRUE(Near(Apply(type, {x}), Floats(values), 0)) << type;
  for (const std::string form : {"none", "tanh"}) {
    EXPECT_TRUE(
        Near(Apply("Gelu", {Floats({-3e38f, -200, 0, 200, 3e38f, kNaN})}, {{"approximate", form}}),
             Floats({0, 0, 0, 200, 3e38f, kNaN}), 0))
        << form;
  }
}

// Float64 takes the scalar path, which shares no arithmetic with the vector one.
Tensor ApplyInDoubles(const std::string& type, Arguments inputs,
                      const AttributeMap& attributes = {}) {
  inputs[0] = Apply("Cast", {inputs[0]}, {{"to", int64_t{11}}});
  return Apply("Cast", {Apply(type, inputs, attributes)}, {{"to", int64_t{1}}});
}

TEST_P(VectorTest, ActivationsAgreeWithDoubles) {
  Random random(5);
  const Tensor x = random.Uniform({DataType::kFloat32, {1003}}, -7, 7);
  // Four units in the last place of a value below 8.
  constexpr double kTolerance = 2e-6;
  for (const std::string type :
       {"Abs", "Neg", "LeakyRelu", "HardSigmoid", "HardSwish", "Swish", "Sqrt", "Reciprocal"}) {
    EXPECT_TRUE(Near(Apply(type, {x}), ApplyInDoubles(type, {x}), kTolerance)) << type;
  }
  const AttributeMap tanh_form = {{"approximate", "tanh"}};
  EXPECT_TRUE(
      Near(Apply("Gelu", {x}, tanh_form), ApplyInDoubles("Gelu", {x}, tanh_form), kTolerance));
}

TEST_P(VectorTest, ReductionsMatchAPlainLoopOverAnyAxes) {
  const std::map<std::string, std::pair<float, BinaryFunction>> reductions = {
      {"ReduceSum", {0, std::plus<>()}},
      {"ReduceSumSquare", {0, [](float total, float x) { return total + x * x; }}},
      {"ReduceL1", {0, [](float total, float x) { return total + std::abs(x); }}},
      {"ReduceMax", {-kInf, [](float total, float x) { return std::max(total, x); }}},
      {"ReduceMin", {kInf, [](float total, float x) { return std::min(total, x); }}},
  };
  Random random(6);
  for (const auto& [type, rule] : reductions) {
    for (int trial = 0; trial < 40; ++trial) {
      // Small whole numbers, so that every order of summing gives the same result.
      const Tensor whole = random.Uniform({DataType::kInt32, RandomShape(random)}, -20, 20);
      const Tensor x = Tensor::Of(whole.shape(), whole.ToFloats());
      Shape axes;
      Shape shape = x.shape();
      for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        if (random.OneIn(2)) continue;
        axes.push_back(axis);
        shape[axis] = 1;
      }
      std::vector<float> expected(ElementCount(shape), rule.first);
      for (int64_t i = 0; i < x.count(); ++i) {
        float& total = expected[BroadcastIndex(shape, x.shape(), i)];
        total = rule.second(total, x.data<float>()[i]);
      }
      const AttributeMap attributes = {{"noop_with_empty_axes", int64_t{1}}};
      ASSERT_TRUE(Near(Apply(type, {x, Ints(axes)}, attributes), Tensor::Of(shape, expected), 0))
          << type;
      ASSERT_EQ(Apply(type, {whole, Ints(axes)}, attributes).ToFloats(), expected) << type;
    }
  }
}

TEST_P(VectorTest, AReductionFindsNaNAnywhere) {
  for (const int position : {0, 5, 16, 36}) {
    Tensor x = Counting({37});
    x.mutable_data<float>()[position] = kNaN;
    for (const std::string type : {"ReduceMax", "ReduceMin", "ReduceMean"}) {
      EXPECT_TRUE(Near(Apply(type, {x}), Floats({kNaN}), 0)) << type << " at " << position;
    }
  }
}

TEST_P(VectorTest, ALongSumDoesNotDrift) {
  // One running float32 total would be off by about 1e-3.
  const Tensor x = Tensor::Of<float>({1 << 17, 8}, std::vector(1 << 20, 0.1f));
  EXPECT_TRUE(Near(Apply("ReduceMean", {x}), Tensor::Of<float>({1, 1}, {0.1f}), 1e-5));
  EXPECT_TRUE(
      Near(Apply("ReduceMean", {x, Ints({0})}), Tensor::Of({1, 8}, std::vector(8, 0.1f)), 1e-5));
}

TEST_P(VectorTest, CastKeepsSmallNumbersBetweenAllTypes) {
  Random random(7);
  const Tensor numbers = random.Uniform({DataType::kInt64, {517}}, 0, 127);
  for (const int64_t from : {1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13}) {
    const Tensor source = Apply("Cast", {numbers}, {{"to", from}});
    for (const int64_t to : {1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13}) {
      ASSERT_EQ(Apply("Cast", {source}, {{"to", to}}).ToFloats(), numbers.ToFloats())
          << from << " to " << to;
    }
  }
  const Tensor bytes = random.Uniform({DataType::kInt8, {99}}, -128, 127);
  EXPECT_EQ(Apply("Cast", {bytes}, {{"to", int64_t{1}}}), Floats(bytes.ToFloats()));
}

}  // namespace
}  // namespace octavo::testing
