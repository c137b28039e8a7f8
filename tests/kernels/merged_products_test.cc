#include <gtest/gtest.h>

#include <deque>
#include <vector>

#include "kernels/parallel.h"
#include "tests/kernels/kernel_spy.h"
#include "tests/kernels/product_case.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

// Another request for the weights of `first`, with sizes and operands of its own.
ProductCase AnotherRequest(Random& random, const ProductCase& first, const ProductShape& shape) {
  ProductCase request(random, shape);
  request.weights = first.weights;
  request.weight_zero_points = first.weight_zero_points;
  const auto floats = [&](int64_t count, double min, double max) {
    return random.Uniform({DataType::kFloat32, {count}}, min, max).ToFloats();
  };
  request.input_scales = floats(random.Pick<int64_t>({0, 1, 1, shape.batch}), 0.5, 2);
  request.scales = floats(random.Pick<int64_t>({1, shape.channels()}), 1e-5, 2e-5);
  request.bias = floats(random.Pick<int64_t>({0, shape.channels()}), -1, 1);
  request.epilogue.gelu = random.OneIn(4);
  request.epilogue.output =
      random.OneIn(2) ? Quantization{DataType::kFloat32} : RandomFormat(random, 0.05);
  return request;
}

ProductShape Resized(Random& random, ProductShape shape) {
  shape.batch = random.Pick<int64_t>({1, 2, random.Int(1, shape.window.rank == 0 ? 130 : 3)});
  if (shape.window.rank == 0) return shape;
  WindowAxis& width = shape.window.axes[2];
  const int64_t more = random.Pick({0, 0, 1, 5});
  width.output += more;
  width.input += more * width.stride;
  return shape;
}

struct Batch {
  void Add(ProductCase request) {
    const ProductCase& kept = requests.emplace_back(std::move(request));
    parts.push_back(kept.PartFor(outputs.emplace_back(kept.Output())));
  }

  absl::Status Run(const product::SumKernel* forced) const {
    Workspace workspace;
    return product::Run(requests.front().Pack(forced), parts, workspace);
  }

  std::deque<ProductCase> requests;
  std::deque<Tensor> outputs;
  std::vector<product::Part> parts;
};

TEST(MergedProducts, GiveEachRequestTheBytesThatItGetsAlone) {
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    SetKernelThreads(seed % 5 == 0 ? 2 : 1);
    const ProductCase first(
        random, seed % 2 == 0 ? RandomShape(random)
                              : MatrixShape(1, 4 * random.Int(1, 40), random.Int(1, 700)));
    Batch batch;
    std::vector<Tensor> alone;
    for (int64_t left = random.Int(2, 6); left > 0; --left) {
      batch.Add(AnotherRequest(random, first, Resized(random, first.shape)));
      alone.push_back(*batch.requests.back().Run());
    }
    std::vector<const product::SumKernel*> kernels = {nullptr};
    kernels.insert(kernels.end(), product::SumKernels().begin(), product::SumKernels().end());
    for (const product::SumKernel* kernel : kernels) {
      for (Tensor& output : batch.outputs)
        std::fill_n(output.mutable_data<char>(), output.bytes(), 1);
      ASSERT_OK(batch.Run(kernel));
      for (size_t i = 0; i < alone.size(); ++i) {
        ASSERT_TRUE(batch.outputs[i] == alone[i]) << i << " on " << (kernel ? kernel->name : "any");
      }
    }
  }
  SetKernelThreads(1);
}

TEST(MergedProducts, ShareOneTileWithNoPadding) {
  SetKernelThreads(1);
  Random random(1);
  const ProductCase first(random, MatrixShape(1, 64, 48));
  Batch batch;
  for (const int rows : {3, 17, 1, 40}) {
    batch.Add(AnotherRequest(random, first, MatrixShape(rows, 64, 48)));
  }
  KernelSpy spy(*product::SumKernels().back());
  ASSERT_OK(batch.Run(spy.row()));
  EXPECT_EQ(spy.taken, 1);
  EXPECT_EQ(spy.largest_tile, 3 + 17 + 1 + 40);
}

TEST(MergedProducts, GoOnWhenOneRequestIsStopped) {
  SetKernelThreads(1);
  for (const ProductShape& shape : {MatrixShape(150, 64, 700), ImageShape(30, 16, 96, 3)}) {
    for (size_t stopped = 0; stopped < 3; ++stopped) {
      Random random(stopped);
      const ProductCase first(random, shape);
      Batch batch;
      for (int i = 0; i < 3; ++i) batch.Add(AnotherRequest(random, first, shape));
      const StopAtPoll stop(2);
      batch.parts[stopped].operands.stop = &stop;
      ASSERT_OK(batch.Run(nullptr));
      for (size_t i = 0; i < 3; ++i) {
        EXPECT_TRUE(i == stopped || batch.outputs[i] == *batch.requests[i].Run()) << i;
      }
    }
  }
}

}  // namespace
}  // namespace octavo::testing
