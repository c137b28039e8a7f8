#include <gtest/gtest.h>

#include <cmath>

#include "kernels/parallel.h"
#include "tests/kernels/product_case.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

std::vector<float> RandomFloats(Random& random, int64_t count, float min, float max) {
  return random.Uniform({DataType::kFloat32, {count}}, min, max).ToFloats();
}

Clamp RandomClamp(Random& random) {
  return random.Pick<Clamp>({{}, {.min = 0}, {0, 6}, {-1.3, 0.7}});
}

// Real values come out a few units in size.
ProductCase RandomEpilogue(Random& random) {
  ProductCase product(random, RandomShape(random));
  const ProductShape& shape = product.shape;
  const float scale = 1e-4F / std::sqrt(static_cast<float>(shape.depth()));
  product.input_scales = RandomFloats(random, random.Pick<int64_t>({0, 1, shape.batch}), 0.5, 2);
  product.scales =
      RandomFloats(random, random.Pick<int64_t>({1, shape.channels()}), scale, 2 * scale);
  product.bias = RandomFloats(random, random.Pick<int64_t>({0, 1, shape.channels()}), -1, 1);
  Epilogue& epilogue = product.epilogue;
  epilogue.gelu = random.OneIn(4);
  epilogue.activation = RandomClamp(random);
  epilogue.clamp = RandomClamp(random);
  epilogue.output = RandomFormat(random, 0.05);
  if (random.OneIn(4)) epilogue.output = {random.Pick({DataType::kFloat32, DataType::kInt32})};
  if (random.OneIn(4)) {
    epilogue.unbiased = RandomFormat(random, 0.005);
    product.integer_bias = {};
  }
  if (random.OneIn(2)) {
    if (!random.OneIn(3)) epilogue.inner = RandomFormat(random, 0.0125);
    epilogue.residual =
        random.OneIn(4) ? Quantization{DataType::kFloat32} : RandomFormat(random, 0.02);
    const TensorInfo info{epilogue.residual.type, {shape.positions() * shape.channels()}};
    product.residual = IsEightBit(info.type) ? random.EightBit(info) : random.Uniform(info, -2, 2);
  }
  return product;
}

TEST(Epilogue, FollowsItsFormula) {
  SetKernelThreads(1);
  int64_t values = 0;
  int64_t moved = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ProductCase product = RandomEpilogue(random);
    const absl::StatusOr<Tensor> got = product.Run();
    ASSERT_OK(got);
    const std::vector<float> expected = product.Reference()->ToFloats();
    const std::vector<float> actual = got->ToFloats();
    // Float32 noise may tip a value that lies on a rounding boundary over by one step.
    const bool is_float = got->type() == DataType::kFloat32;
    const Quantization none{.scale = 0};
    // The steepest slope of GELU is 1.13.
    const float step = !is_float ? 1
                                 : product.epilogue.inner.value_or(none).scale +
                                       1.13F * product.epilogue.unbiased.value_or(none).scale;
    for (size_t i = 0; i < actual.size(); ++i) {
      const float noise = is_float ? 1e-5F * (1 + std::fabs(expected[i])) : 0;
      ASSERT_NEAR(actual[i], expected[i], step + noise) << i;
      moved += std::fabs(actual[i] - expected[i]) > noise;
    }
    values += std::ssize(actual);
  }
  EXPECT_LT(moved, values / 5000);
}

TEST(Epilogue, RoundsTiesToEvenBeforeAddingTheZeroPoint) {
  Random random(1);
  ProductCase product(random, MatrixShape(6, 1, 1));
  product.input = Tensor::Vector<int8_t>({-5, -3, -1, 1, 3, 5});
  product.weights = Tensor::Vector<int8_t>({1});
  product.input_zero_points = {};
  product.weight_zero_points = product.integer_bias = {};
  product.epilogue.output = {DataType::kUint8, 2, 11};
  EXPECT_EQ(product.Run()->ToInts(), (std::vector<int64_t>{9, 9, 11, 11, 13, 13}));
}

TEST(Epilogue, LetsABiasAtTheLimitTakeAScaledSumPastInt32) {
  Random random(2);
  ProductCase product(random, MatrixShape(40, 64, 3));
  product.integer_bias = {INT32_MIN, 7, INT32_MAX};
  product.scales = {1e-9, 1e-6, 1e-9};
  product.epilogue.output = {DataType::kFloat32};
  const absl::StatusOr<Tensor> got = product.Run();
  ASSERT_OK(got);
  EXPECT_NEAR(got->data<float>()[2], 2.147, 0.01);
  EXPECT_TRUE(Near(*got, *product.Reference(), 1e-6));
}

TEST(Epilogue, GivesEachEntryTheBytesThatItGetsAlone) {
  SetKernelThreads(1);
  for (uint32_t seed = 500; seed < 560; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ProductCase batch = RandomEpilogue(random);
    const int64_t entries = batch.shape.batch;
    const auto last_entry = [&](const Tensor& tensor) {
      return Tensor::Copy({tensor.type(), {tensor.count() / entries}},
                          tensor.data() + tensor.bytes() / entries * (entries - 1));
    };
    ProductCase alone = batch;
    alone.shape.batch = 1;
    alone.input = last_entry(batch.input);
    if (batch.residual) alone.residual = last_entry(*batch.residual);
    if (!batch.input_scales.empty()) alone.input_scales = {batch.input_scales.back()};
    if (!batch.input_zero_points.empty())
      alone.input_zero_points = {batch.input_zero_points.back()};
    const Tensor expected = last_entry(*batch.Run());
    EXPECT_TRUE(alone.Run()->Reshaped(expected.shape()) == expected);
  }
}

}  // namespace
}  // namespace octavo::testing
