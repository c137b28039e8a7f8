// What bounds a product's time, memory and generated code.

#include <gtest/gtest.h>

#include "kernels/parallel.h"
#include "tests/kernels/kernel_spy.h"
#include "tests/kernels/product_case.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

// Each would take minutes or hours to finish.
TEST(Stopping, EndsAHugeWindowOverPadding) {
  SetKernelThreads(1);
  const WindowAttributes attributes{.pads_before = {2000, 2000}, .pads_after = {2000, 2000}};
  const Window window = *ResolveWindow(attributes, Shape{1, 1}, Shape{256, 256});
  for (const int groups : {1, 2}) {
    // The last needs int64.
    for (const int weight_zero_point : {0, 100, 1000}) {
      Random random(1);
      ProductCase product(random, {1, window, groups});
      product.weights = random.Uniform({DataType::kInt8, product.weights.shape()}, -100, 100);
      product.weight_zero_points = {weight_zero_point};
      const StopAtPoll stop(4);
      product.stop = &stop;
      EXPECT_EQ(product.Run().status().code(), absl::StatusCode::kCancelled);
      EXPECT_LT(stop.polls(), 20);
    }
  }
}

TEST(Stopping, IsPolledWithinOneBand) {
  SetKernelThreads(1);
  Random random(2);
  ProductCase product(random, MatrixShape(90, 1024, 2048));
  product.weights = random.Uniform({DataType::kInt8, product.weights.shape()}, -60, 60);
  product.input = random.Uniform({DataType::kUint8, product.input.shape()}, 0, 100);
  product.weight_zero_points = {};
  product.input_zero_points = {};
  for (const product::SumKernel* kernel : product::SumKernels()) {
    // One call of oneDNN's may be as long as this product.
    if (kernel->set_up == product::SetUp::kCodeGeneration) continue;
    const StopAtPoll never(INT32_MAX);
    product.stop = &never;
    KernelSpy spy(*kernel);
    ASSERT_OK(product.Run(spy.row()));
    if (spy.taken == 0) continue;
    EXPECT_EQ(spy.taken, 1) << kernel->name;
    EXPECT_GE(never.polls(), 6) << kernel->name;
  }
}

TEST(WorkingMemory, DoesNotGrowWithADilation) {
  SetKernelThreads(1);
  const WindowAttributes attributes{.dilations = {30000, 30000}, .padding = Padding::kSameUpper};
  const Window window = *ResolveWindow(attributes, Shape{2, 2}, Shape{3, 3});
  Random random(3);
  for (const ProductShape& shape : {ProductShape{1, window, 1, 5, 3}, ProductShape{2, window, 7},
                                    ProductShape{2, window, 2, 3, 4}}) {
    const ProductCase product(random, shape);
    for (const product::SumKernel* kernel : product::SumKernels()) {
      Tensor sums = product.Output();
      const product::Part part = product.PartFor(sums);
      Workspace workspace(1 << 20);
      ASSERT_OK(product::Run(product.Pack(kernel), {&part, 1}, workspace));
      EXPECT_TRUE(sums == *product.Reference()) << kernel->name;
    }
  }
}

TEST(WorkingMemory, IsRefusedPastTheLimit) {
  Random random(4);
  const ProductCase product(random, MatrixShape(64, 64, 512));
  Tensor sums = product.Output();
  const product::Part part = product.PartFor(sums);
  Workspace workspace(10'000);
  EXPECT_TRUE(Fails(product::Run(product.Pack(), {&part, 1}, workspace),
                    absl::StatusCode::kResourceExhausted, "the limit is 10000"));
}

// After the first few, sizes get no code of their own, and are covered by tiles of fixed heights.
TEST(OneDnn, IsExactOnMoreSizesThanItGeneratesCodeFor) {
  SetKernelThreads(1);
  Random random(5);
  for (const ProductShape& shape :
       {ImageShape(1, 16, 24, 1), ImageShape(1, 16, 24, 3), ImageShape(1, 9, 24, 3),
        ImageShape(1, 3, 24, 3, 2), ImageShape(1, 32, 32, 3, 1, 2)}) {
    ProductCase product(random, shape);
    KernelSpy spy(*product::FindSumKernel("conv_u8s8_onednn"));
    const product::PackedWeights weights = product.Pack(spy.row());
    for (int size = 1; size <= 24; ++size) {
      const WindowAxis& axis = shape.window.axes[2];
      product.shape = ImageShape(size, shape.input_channels(), shape.channels(), axis.kernel,
                                 axis.stride, shape.groups);
      product.input = random.EightBit({product.input.type(), {product.shape.input_count()}});
      Tensor sums = product.Output();
      const product::Part part = product.PartFor(sums);
      Workspace workspace;
      ASSERT_OK(product::Run(weights, {&part, 1}, workspace));
      ASSERT_TRUE(sums == *product.Reference()) << size;
    }
    EXPECT_EQ(spy.passed_on, 0);
    EXPECT_GE(spy.taken, 24);
  }
}

}  // namespace
}  // namespace octavo::testing
