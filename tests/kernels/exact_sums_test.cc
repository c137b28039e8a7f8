#include <gtest/gtest.h>

#include "kernels/onednn/isa.h"
#include "kernels/parallel.h"
#include "tests/kernels/kernel_spy.h"
#include "tests/kernels/product_case.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

using product::SumKernel;

// On the table's own choice, and with each row forced. The row named `target` must take every tile.
void ExpectExact(const ProductCase& product, std::string_view target = "") {
  ASSERT_TRUE(target.empty() || product::FindSumKernel(target) != nullptr) << target;
  const absl::StatusOr<Tensor> expected = product.Reference();
  ASSERT_OK(expected);
  const auto expect_exact_on = [&](const SumKernel* forced) {
    const absl::StatusOr<Tensor> sums = product.Run(forced);
    ASSERT_OK(sums);
    ASSERT_TRUE(*sums == *expected) << Near(*sums, *expected, 0).message();
  };
  ASSERT_NO_FATAL_FAILURE(expect_exact_on(nullptr));
  const product::PackedWeights weights = product.Pack();
  for (const SumKernel* kernel : product::SumKernels()) {
    SCOPED_TRACE(kernel->name);
    KernelSpy spy(*kernel);
    ASSERT_NO_FATAL_FAILURE(expect_exact_on(spy.row()));
    if (kernel->name == target) {
      ASSERT_GT(spy.taken, 0);
      ASSERT_EQ(spy.passed_on, 0);
    } else if (kernel->can_sum(product.shape, weights.rows()) &&
               weights.rows().sum_bound <= INT32_MAX) {
      ASSERT_TRUE(spy.taken + spy.passed_on > 0 || spy.refused_weights);
    }
  }
}

// Every input is `input` and every weight is `weight`.
ProductCase Flat(const ProductShape& shape, int input, int weight) {
  Random random(1);
  ProductCase product(random, shape);
  product.input = random.Uniform({DataType::kUint8, product.input.shape()}, input, input);
  product.weights = random.Uniform({DataType::kInt8, product.weights.shape()}, weight, weight);
  product.input_zero_points = {};
  product.weight_zero_points = {};
  product.integer_bias = {};
  return product;
}

class ExactSums : public ::testing::Test {
 protected:
  void SetUp() override { SetKernelThreads(1); }
};

class EachKernel : public ::testing::TestWithParam<const SumKernel*> {};
INSTANTIATE_TEST_SUITE_P(Table, EachKernel,
                         ::testing::ValuesIn(product::SumKernels().begin(),
                                             product::SumKernels().end()),
                         [](const auto& info) { return std::string(info.param->name); });

TEST_P(EachKernel, TakesTilesAndSumsThemExactly) {
  SetKernelThreads(1);
  const SumKernel& kernel = *GetParam();
  int products = 0;
  for (uint32_t seed = 0; products < 20; ++seed) {
    ASSERT_LT(seed, 5000) << "it took only " << products << " products";
    Random random(seed);
    const ProductShape shape = RandomShape(random);
    if (!kernel.can_sum(shape, {})) continue;
    const ProductCase product(random, shape);
    KernelSpy spy(kernel);
    const absl::StatusOr<Tensor> sums = product.Run(spy.row());
    ASSERT_OK(sums);
    if (spy.taken == 0) continue;
    ASSERT_TRUE(*sums == *product.Reference()) << seed;
    ++products;
  }
  if (!kernel.suits_cpu(onednn::DetectIsa())) {
    GTEST_SKIP() << kernel.name << " is not used on " << onednn::DetectIsa().name
                 << ", so only its portable form ran";
  }
}

TEST_F(ExactSums, EqualTheReferenceOnRandomShapes) {
  for (uint32_t seed = 0; seed < 250; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    ASSERT_NO_FATAL_FAILURE(ExpectExact(ProductCase(random, RandomShape(random))));
  }
}

TEST_F(ExactSums, EqualTheReferenceOnSeveralThreads) {
  SetKernelThreads(2);
  for (uint32_t seed = 1000; seed < 1060; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    ASSERT_NO_FATAL_FAILURE(ExpectExact(ProductCase(random, RandomShape(random))));
  }
}

TEST_F(ExactSums, EqualTheReferenceAcrossBandsAndLargeWeights) {
  Random random(7);
  for (const ProductShape& shape :
       {ImageShape(40, 3, 64, 7, 2), ImageShape(28, 16, 96, 3), ImageShape(40, 96, 96, 3, 1, 96),
        ImageShape(30, 32, 256, 1, 2), MatrixShape(9, 1031, 517)}) {
    ASSERT_NO_FATAL_FAILURE(ExpectExact(ProductCase(random, shape)));
  }
}

TEST_F(ExactSums, EqualTheReferenceForEveryBlockOfRowsAndColumns) {
  Random random(11);
  for (int64_t rows = 1; rows <= 17; ++rows) {
    for (const int64_t columns : {5, 16, 24, 48, 63, 65, 144, 160}) {
      ASSERT_NO_FATAL_FAILURE(
          ExpectExact(ProductCase(random, MatrixShape(rows, 12, columns)), "igemm_u8s8_vnni"));
    }
  }
  // Weights large enough to be fetched ahead.
  for (const int64_t rows : {1, 7, 33}) {
    ASSERT_NO_FATAL_FAILURE(
        ExpectExact(ProductCase(random, MatrixShape(rows, 520, 161)), "igemm_u8s8_vnni"));
  }
}

TEST_F(ExactSums, EqualTheReferenceOnDepthwiseThreeByThrees) {
  Random random(12);
  for (const int64_t channels : {2, 15, 16, 17, 40}) {
    for (const int64_t size : {1, 2, 14, 15, 31}) {
      for (const int64_t stride : {1, 2}) {
        ProductShape shape = ImageShape(size, channels, channels, 3, stride, channels);
        shape.batch = 2;
        ProductCase product(random, shape);
        product.weights = random.EightBit({DataType::kInt8, product.weights.shape()});
        product.weight_zero_points = {};
        ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "dwconv3x3_u8s8_vnni"));
      }
    }
  }
}

TEST_F(ExactSums, EqualTheReferenceOnDepthwiseLayersOfEachWidthAndWindow) {
  Random random(13);
  for (const int64_t channels : {8, 16, 24, 33, 48, 72}) {
    for (const int64_t kernel : {3, 4, 5, 7}) {
      for (const int64_t stride : {1, 2, 3}) {
        ProductShape shape =
            ImageShape(random.Int(7, 12), channels, channels, kernel, stride, channels);
        shape.batch = 2;
        ProductCase product(random, shape);
        product.weights = random.EightBit({DataType::kInt8, product.weights.shape()});
        product.weight_zero_points = {};
        ASSERT_NO_FATAL_FAILURE(ExpectExact(product, kernel == 3 ? "dwconv_u8s4" : "dwconv_s16"));
      }
    }
  }
}

// Inputs of 128 take four weights of 64 just past int16, and four of -64 just to its end.
TEST_F(ExactSums, SurviveOneHeavyStepAnywhereAmongFours) {
  for (const int64_t columns : {7, 37}) {
    for (const int64_t first : {0, 32, 64}) {
      for (const int weight : {-65, -64, 64, 127}) {
        ProductCase product = Flat(MatrixShape(9, 70, columns), 128, 63);
        for (int64_t k = first; k < first + 6; ++k) {
          product.weights.mutable_data<int8_t>()[(k + 1) * columns - 1] =
              static_cast<int8_t>(weight);
        }
        ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "gemm_u8s8_acc16"));
      }
    }
  }
}

TEST_F(ExactSums, EqualTheReferenceOnOneRowWithInputsAtAFloor) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    SetKernelThreads(1 + seed % 2);
    const ProductShape shape =
        seed < 6 ? MatrixShape(1, 261, random.Pick({4096, 4097, 8300}))
                 : MatrixShape(1, random.Int(1, 40), random.Pick({1, 15, 17, 63, 64, 65, 200}));
    ProductCase product(random, shape);
    const int floor = random.Pick({0, 3, 128});
    product.input = random.Uniform({DataType::kUint8, product.input.shape()}, floor, 255);
    const int percent_at_floor = random.Pick({0, 50, 90, 100});
    for (int64_t k = 0; k < shape.depth(); ++k) {
      if (random.Int(0, 99) < percent_at_floor) product.input.mutable_data<uint8_t>()[k] = floor;
    }
    ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "gemv_u8s8_sparse"));
  }
}

TEST_F(ExactSums, SurviveTheLargestPairs) {
  for (const int input : {128, 129, 255}) {
    for (const int weight : {-128, -65, -64, 64, 65, 127}) {
      ASSERT_NO_FATAL_FAILURE(
          ExpectExact(Flat(MatrixShape(3, 64, 16), input, weight), "conv_u8s8_onednn"));
      ASSERT_NO_FATAL_FAILURE(
          ExpectExact(Flat(ImageShape(8, 32, 32, 3), input, weight), "conv_u8s8_onednn"));
    }
  }
}

// Neighbours stay within the window by taking turns, so any other pairing would saturate.
TEST_F(ExactSums, SurviveLargeInputsInEveryOtherChannel) {
  for (const ProductShape& shape :
       {MatrixShape(7, 64, 16), MatrixShape(7, 6, 3), MatrixShape(7, 33, 16),
        ImageShape(6, 32, 32, 3), ImageShape(6, 10, 8, 2), ImageShape(6, 32, 32, 3, 1, 2)}) {
    for (const int weight : {-128, 127}) {
      ProductCase product = Flat(shape, 255, weight);
      for (int64_t i = 0; i < product.input.count(); i += 2)
        product.input.mutable_data<uint8_t>()[i] = 1;
      ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "conv_u8s8_onednn"));
    }
  }
}

TEST_F(ExactSums, SurviveAFewRunsOfLargeWeightsAmongSmallOnes) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ProductShape shape =
        MatrixShape(random.Int(1, 70), random.Int(200, 300), random.Int(70, 100));
    ProductCase product(random, shape);
    product.weight_zero_points = {};
    product.weights = random.Uniform({DataType::kInt8, product.weights.shape()}, -63, 63);
    for (int run = 0; run < 3; ++run) {
      const int8_t weight = random.Pick({-128, -65, -64, 64, 127});
      const int64_t first = random.Int(0, (shape.depth() - 7) * shape.channels() - 1);
      for (int k = 0; k < 8; ++k)
        product.weights.mutable_data<int8_t>()[first + k * shape.channels()] = weight;
    }
    ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "gemm_u8s8_acc16"));
  }
}

// Inputs and weights of one sign and size reach the bound from their norms, so these runs come as
// close to leaving int16 as any can, and from either side.
TEST_F(ExactSums, HoldWhereRunsInInt16ReachTheirBound) {
  for (const int zero_point : {0, 60, 200}) {
    for (const int offset : {-55, -16, -3, 1, 4, 8, 16, 17, 32, 55}) {
      for (const int weight : {-128, -64, -16, 8, 31, 32, 64, 127}) {
        if (zero_point + offset < 0) continue;
        ProductCase product = Flat(MatrixShape(7, 1030, 17), zero_point + offset, weight);
        product.input_zero_points = {static_cast<uint8_t>(zero_point)};
        ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "gemm_u8s8_acc16"));
      }
    }
  }
}

TEST_F(ExactSums, HoldOnSmallValuesWithLargeStretchesAndAZeroPointForEachRow) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ProductShape shape =
        MatrixShape(random.Int(1, 70), random.Pick({32, 40, 128, 300, 515}), random.Int(1, 50));
    ProductCase product = Flat(shape, 0, 0);
    const int largest = random.Pick({20, 64, 127});
    product.weights = random.Uniform(product.weights.info(), -largest, largest);
    for (int64_t row = 0; row < shape.batch; ++row) {
      const int64_t zero = seed % 2 == 0 ? 100 : random.Int(0, 255);
      product.input_zero_points.push_back(static_cast<uint8_t>(zero));
      uint8_t* input = product.input.mutable_data<uint8_t>() + row * shape.depth();
      for (int64_t k = 0; k < shape.depth(); ++k) {
        const int64_t near = std::clamp<int64_t>(zero + random.Int(-6, 6), 0, 255);
        input[k] = static_cast<uint8_t>(k < 20 || random.OneIn(200) ? random.Int(0, 255) : near);
      }
    }
    ASSERT_NO_FATAL_FAILURE(ExpectExact(product, "gemm_u8s8_acc16"));
  }
}

TEST_F(ExactSums, KeepTheLowBitsAboveTwoToThe24) {
  for (const int weight : {63, 127}) {
    const ProductCase product = Flat(MatrixShape(2, 4099, 16), 127, weight);
    EXPECT_EQ(product.Run()->data<int32_t>()[0], 4099 * 127 * weight);
    ExpectExact(product);
  }
  ExpectExact(Flat(ImageShape(6, 256, 16, 3), 255, 127));
}

TEST_F(ExactSums, HoldOnBothSidesOfWinogradsBound) {
  for (const int channels : {227, 228, 230}) {
    for (const int input : {0, 255}) {
      ASSERT_NO_FATAL_FAILURE(ExpectExact(Flat(ImageShape(5, channels, 3, 3), input, -128),
                                          channels == 227 ? "winograd3x3_s16" : ""));
    }
  }
}

TEST_F(ExactSums, ShareWeightsBetweenSizesThatUseDifferentKernels) {
  Random random(5);
  const ProductCase first(random, ImageShape(1, 9, 256, 3));
  const product::PackedWeights weights = first.Pack();
  for (const int size : {1, 21, 2, 25, 5, 41}) {
    ProductCase product = first;
    product.shape = ImageShape(size, 9, 256, 3);
    product.input = random.Uniform({first.input.type(), {product.shape.input_count()}}, 0, 127);
    const Tensor expected = *product.Reference();
    Tensor sums = Tensor::Allocate(expected.info());
    const product::Part part = product.PartFor(sums);
    Workspace workspace;
    ASSERT_OK(product::Run(weights, {&part, 1}, workspace));
    EXPECT_TRUE(sums == expected) << size;
  }
}

TEST_F(ExactSums, AreTheBiasWhenThereIsNoDepth) {
  Random random(3);
  ExpectExact(ProductCase(random, MatrixShape(3, 0, 5)));
}

TEST_F(ExactSums, FailOnlyWhenASumReallyLeavesInt32) {
  EXPECT_TRUE(Fails(Flat(MatrixShape(1, 70000, 2), 255, 127).Run(),
                    absl::StatusCode::kInvalidArgument, "2266950000, which overflows int32"));
  ExpectExact(Flat(MatrixShape(1, 70000, 2), 200, 127));

  ProductCase biased = Flat(MatrixShape(2, 4, 3), 1, 1);
  biased.integer_bias = {0, INT32_MAX - 4, INT32_MIN};
  ExpectExact(biased);
  ++biased.integer_bias[1];
  EXPECT_TRUE(Fails(biased.Run(), absl::StatusCode::kInvalidArgument, "channel 1 is 2147483648"));
}

TEST_F(ExactSums, SaturateOnlyWhenUncorrected) {
  if (!onednn::DetectIsa().saturates) GTEST_SKIP() << "with VNNI nothing saturates";
  const ProductCase product = Flat(MatrixShape(3, 64, 16), 255, 127);
  EXPECT_EQ(product.Run()->data<int32_t>()[0], 64 * 255 * 127);
  EXPECT_EQ(product.Run(&product::UncorrectedOneDnn())->data<int32_t>()[0], 32 * INT16_MAX);
}

std::string KernelFor(const ProductShape& shape) {
  Tensor zeros = Tensor::Allocate({DataType::kInt8, {shape.depth(), shape.channels()}});
  std::fill_n(zeros.mutable_data<int8_t>(), zeros.count(), 0);
  const auto description =
      product::Prepare({shape, zeros, {}, {product::FindSumKernel("conv_u8s8_onednn")}}, shape);
  return description.ok() ? description->implementation : description.status().ToString();
}

// A primitive named "ref" is never used, so a layer that got one would report our own kernel.
TEST_F(ExactSums, RunEveryResNetAndMobileNetLayerOnAGeneratedKernel) {
  std::vector layers = {ImageShape(224, 3, 64, 7, 2), ImageShape(224, 3, 32, 3, 2),
                        ImageShape(7, 320, 1280, 1), MatrixShape(1, 2048, 1000),
                        MatrixShape(1, 1280, 1000)};
  for (int size = 56, width = 64; size >= 7; size /= 2, width *= 2) {
    layers.insert(layers.end(),
                  {ImageShape(size, width, width, 3), ImageShape(size, width, 4 * width, 1),
                   ImageShape(size, 4 * width, width, 1), ImageShape(2 * size, width, width, 3, 2),
                   ImageShape(2 * size, 2 * width, 4 * width, 1, 2)});
  }
  for (const auto [size, width] :
       {std::pair(112, 16), {56, 24}, {28, 32}, {14, 64}, {14, 96}, {7, 160}}) {
    const int wide = 6 * width;
    layers.insert(layers.end(), {ImageShape(size, width, wide, 1), ImageShape(size, wide, width, 1),
                                 ImageShape(size, wide, wide, 3, 1, wide),
                                 ImageShape(size, wide, wide, 3, 2, wide)});
  }
  for (const ProductShape& layer : layers) {
    const std::string kernel = KernelFor(layer);
    EXPECT_TRUE(kernel.starts_with("conv_u8s8_onednn ") && kernel.find("ref") == std::string::npos)
        << kernel << " for " << layer.input_channels() << " to " << layer.channels() << " on "
        << onednn::DetectIsa().name;
  }
}

}  // namespace
}  // namespace octavo::testing
