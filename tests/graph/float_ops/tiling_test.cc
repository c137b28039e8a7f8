// However a float product is cut up, it gives the same bytes, and it can be stopped.
#include <atomic>
#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "graph/weight_cache.h"
#include "kernels/aligned_buffer.h"
#include "kernels/parallel.h"
#include "kernels/reference/float_product.h"
#include "kernels/stop.h"
#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

struct Case {
  std::string type;
  std::vector<Shape> shapes;
  AttributeMap attributes;
};

// Products and sums of these are exact in any order.
Tensor SmallIntegers(Random& random, Shape shape) {
  return Tensor::Of(shape, random.Uniform({DataType::kInt8, shape}, -2, 2).ToFloats());
}

TEST(FloatTiles, SumVeryManyTermsOnce) {
  Random random(1);
  for (const auto& [rows, depth, columns] :
       {std::array<int64_t, 3>{7, 140'000, 3}, {1, 40'000, 70}, {2, 3, 300'000}}) {
    const Tensor left = SmallIntegers(random, {rows, depth});
    const Tensor right = SmallIntegers(random, {depth, columns});
    const Tensor bias = SmallIntegers(random, {columns});
    TestGraph test;
    const ValueId product = test.Add("MatMul", {test.Input(left), test.Constant(right)});
    test.Output(test.Add("Relu", {test.Add("Add", {product, test.Constant(bias)})}));
    EXPECT_TRUE(Near(OnlyOutput(test),
                     Apply("Relu", {Apply("Add", {reference::FloatMatMul(left, right), bias})}),
                     0));
  }
}

TEST(FloatTiles, TakeWideKernels) {
  Random random(2);
  for (int round = 0; round < 40; ++round) {
    const int64_t groups = random.Pick({1, 2, 19});
    const int64_t kernel = round == 0 ? 140'000 : random.Int(13, 40);
    const int64_t depth = groups == 19 || round == 0 ? 1 : 3;
    const Shape pads = {random.Int(0, 30), random.Int(0, 30)};
    const Shape strides = {random.Int(1, 3)};
    const Shape length = {std::max<int64_t>(kernel - pads[0] - pads[1], 1) + random.Int(0, 20)};
    const Tensor input = SmallIntegers(random, {random.Int(1, 2), groups * depth, length[0]});
    const Tensor weights = SmallIntegers(random, {groups * depth, depth, kernel});
    const Window window =
        *ResolveWindow({.strides = strides, .pads_before = {pads[0]}, .pads_after = {pads[1]}},
                       length, Shape{kernel});
    ASSERT_TRUE(Near(
        Apply("Conv", {input, weights}, {{"group", groups}, {"pads", pads}, {"strides", strides}}),
        reference::FloatConv(input, weights, nullptr, window), 0))
        << "round " << round;
  }
}

// This order does not depend on the vector width.
TEST(FloatTiles, AddTermsInTheirOrder) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kDepth = 300;
  constexpr int64_t kColumns = 77;
  Random random(3);
  const Tensor left = Floats(random, {kRows, kDepth});
  const Tensor right = Floats(random, {kDepth, kColumns});
  std::vector<float> fused(kRows * kColumns);
  std::vector<float> with_sse2(kRows * kColumns);
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    for (int64_t k = 0; k < kDepth; ++k) {
      const float a = left.data<float>()[i / kColumns * kDepth + k];
      const float b = right.data<float>()[k * kColumns + i % kColumns];
      fused[i] = std::fma(a, b, fused[i]);
      with_sse2[i] += a * b;
    }
  }
  const std::vector<float> sums = Apply("MatMul", {left, right}).ToFloats();
  EXPECT_TRUE(sums == fused || sums == with_sse2);
}

TEST(FloatTiles, GiveTheSameBytesOnAnyNumberOfThreads) {
  const absl::Cleanup restore = [threads = KernelThreads()] { SetKernelThreads(threads); };
  const Shape ones = {1, 1, 1, 1};
  Random random(4);
  for (const Case& test : std::vector<Case>{
           {"MatMul", {{50, 700}, {700, 100}}},
           {"MatMul", {{6, 40, 90}, {6, 90, 70}}},
           {"MatMul", {{1000, 1100}, {1100, 17}}},
           {"Conv", {{1, 16, 20, 20}, {24, 16, 3, 3}}, {{"pads", ones}}},
           {"Conv", {{1, 40, 50, 50}, {40, 1, 3, 3}}, {{"pads", ones}, {"group", int64_t{40}}}},
           {"Conv", {{1, 32, 70, 70}, {32, 8, 3, 3}}, {{"pads", ones}, {"group", int64_t{4}}}},
           {"ConvTranspose", {{1, 16, 20, 20}, {16, 9, 4, 4}}, {{"strides", Shape{2, 2}}}},
           {"Attention",
            {{1, 2, 130, 24}, {1, 1, 130, 24}, {1, 1, 130, 24}},
            {{"is_causal", int64_t{1}}}},
       }) {
    std::vector<std::optional<Tensor>> operands;
    for (const Shape& shape : test.shapes) operands.emplace_back(Floats(random, shape));
    SetKernelThreads(1);
    const Tensor alone = Apply(test.type, operands, test.attributes);
    SetKernelThreads(3);
    EXPECT_TRUE(Apply(test.type, operands, test.attributes) == alone)
        << FormatShape(test.shapes[0]);
  }
}

class StopAfter final : public Stop {
 public:
  explicit StopAfter(int64_t polls) : left_(polls) {}
  absl::Status Check() const override {
    return left_-- > 0 ? absl::OkStatus() : absl::CancelledError("stopped");
  }
  bool has_stopped() const { return left_ < 0; }

 private:
  mutable std::atomic<int64_t> left_;
};

TEST(FloatTiles, StopWhenAsked) {
  for (const Case& test : std::vector<Case>{
           {"MatMul", {{4000, 4000}, {4000, 4000}}},
           {"MatMul", {{200, 1, 100, 1000}, {1, 20, 1000, 50}}},
           {"Conv", {{1, 1, 2'000'000}, {1, 1, 1'000'000}}},
           {"Conv", {{1, 2, 2'000'000}, {2, 1, 1'000'000}}, {{"group", int64_t{2}}}},
           {"ConvTranspose", {{1, 1, 1000, 1000}, {1, 1, 1000, 1000}}},
           {"Attention", {{1, 1, 500'000, 1}, {1, 1, 500'000, 1}, {1, 1, 500'000, 1}}},
       }) {
    TestGraph lowered;
    std::vector<ValueId> operands(test.shapes.size(), lowered.graph.AddValue());
    lowered.Add(test.type, operands, test.attributes);
    const OpPtr op = lowered.graph.nodes.back().op;
    WeightCache weights;
    CompileArgs args{.weights = &weights};
    std::vector<std::vector<float>> zeros;
    std::vector<const void*> inputs;
    for (const Shape& shape : test.shapes) {
      args.inputs.push_back({{DataType::kFloat32, shape}, nullptr, true});
      inputs.push_back(zeros.emplace_back(ElementCount(shape)).data());
    }
    args.outputs = *op->Infer(args.inputs);
    if (op->traits().layout == Layout::kChannelsLast) {
      args.order = ChannelsLast(test.shapes[0].size());
      args.inputs.front().shape = Permute(test.shapes[0], args.order);
    }
    const Kernel kernel = *op->Compile(args);
    std::vector<float> output(args.outputs[0].count(), 1);
    const AlignedBuffer scratch(kernel.scratch_bytes);
    const StopAfter stop(20);
    kernel
        .run({.inputs = inputs,
              .outputs = std::array<void*, 1>{output.data()},
              .scratch = scratch.data(),
              .stop = &stop})
        .IgnoreError();
    EXPECT_TRUE(stop.has_stopped()) << FormatShape(test.shapes[0]);
    EXPECT_GT(std::ranges::count(output, 1.0F), output.size() / 2) << FormatShape(test.shapes[0]);
  }
}

}  // namespace
}  // namespace octavo::testing
