#include <gtest/gtest.h>

#include <thread>

#include "tests/graph/plan/open_graph.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

// Splits [batch, length, 24] into heads, scales by the size of one, mixes positions, and merges.
OpenGraph Encoder() {
  OpenGraph g;
  const ValueId x = g.Open({-1, -1, 24});
  const ValueId positions =
      g.Add("Slice", {g.Constant(g.Floats({500, 24})), g.Ints({0}), g.SizeOf(x, 1)});
  const ValueId projected = g.DynamicLinear(g.Add("Add", {x, positions}), 24, 24);
  const ValueId split =
      g.Add("Reshape", {projected, g.List({g.SizeOf(x, 0), g.SizeOf(x, 1), g.Ints({-1, 6})})});
  const ValueId heads = g.Add("Transpose", {split}, {{"perm", Shape{0, 2, 1, 3}}});
  const ValueId keys = g.Add("Transpose", {split}, {{"perm", Shape{0, 2, 3, 1}}});
  const ValueId scale = g.Add("Sqrt", {g.Add("Cast", {g.SizeOf(heads, 3)}, {{"to", int64_t{1}}})});
  const ValueId weights = g.Add("Softmax", {g.Add("Div", {g.Add("MatMul", {heads, keys}), scale})});
  const ValueId mixed =
      g.Add("Transpose", {g.Add("MatMul", {weights, heads})}, {{"perm", Shape{0, 2, 1, 3}}});
  g.Output(g.DynamicLinear(g.Add("Reshape", {mixed, g.Add("Shape", {x})}), 24, 5));
  return g;
}

TEST(ShapeClasses, ANewLengthIsBoundWithoutCompiling) {
  OpenGraph g = Encoder();
  const auto program = g.Load();
  EXPECT_EQ(CountPlanning(*program, {g.Floats({1, 17, 24})}).compilations, 1);
  for (const int64_t length : {2, 4, 6, 24, 25, 500}) {
    const std::vector<Tensor> inputs = {g.Floats({1, length, 24})};
    EXPECT_EQ(CountPlanning(*program, inputs).bindings, 1) << length;
    EXPECT_EQ(CountPlanning(*program, inputs).hits, 1) << length;
    EXPECT_EQ(*Executor().Run(*program, inputs), *Executor().Run(*g.Load(), inputs)) << length;
  }
}

TEST(ShapeClasses, ASizeThatNeverVariesStillFuses) {
  OpenGraph g = Encoder();
  g.inputs = {g.Floats({1, 17, 24})};
  const std::vector<std::string> steps = g.Steps();
  EXPECT_EQ(std::ranges::count(steps, "Div") + std::ranges::count(steps, "Sqrt"), 0);
}

TEST(ShapeClasses, AnInvalidShapeFailsAsItWouldAtFirst) {
  OpenGraph g = Encoder();
  const auto program = g.Load();
  CountPlanning(*program, {g.Floats({1, 17, 24})});
  const std::vector<Tensor> too_long = {g.Floats({1, 501, 24})};
  const absl::Status status = Executor().Run(*program, too_long).status();
  EXPECT_TRUE(Fails(status, absl::StatusCode::kInvalidArgument, "[1,501,24]"));
  EXPECT_EQ(status, Executor().Run(*g.Load(), too_long).status());
}

TEST(ShapeClasses, ASizeThatOnlySeemedSteadyIsChecked) {
  OpenGraph g;
  const ValueId x = g.Open({1, -1});
  const ValueId at_least = g.Add("Max", {g.SizeOf(x, 1), g.Ints({1000})});
  g.Output(g.Add("Cast", {at_least}, {{"to", int64_t{1}}}));
  const auto program = g.Load();
  for (const int64_t length : {20, 1500, 30, 1700}) {
    const Tensor input = g.Floats({1, length});
    EXPECT_EQ(Executor().Run(*program, {&input, 1})->front(),
              Tensor::Vector<float>({std::max(1000.0F, static_cast<float>(length))}));
  }
}

TEST(ShapeClasses, LimitsHoldForABoundPlan) {
  OpenGraph g;
  const ValueId x = g.Open({-1, 1});
  g.Output(g.Add("Add", {x, g.Add("Transpose", {x})}));
  for (const ProgramOptions& options :
       {ProgramOptions{.max_output_bytes = 1 << 20}, ProgramOptions{.max_arena_bytes = 1 << 20}}) {
    const auto program = g.Load(options);
    CountPlanning(*program, {g.Floats({9, 1})});
    const Tensor large = g.Floats({600, 1});
    EXPECT_TRUE(Fails(Executor().Run(*program, {&large, 1}), absl::StatusCode::kResourceExhausted,
                      "1048576"));
  }
}

TEST(ShapeClasses, WhatIsKeptIsBoundedInBytesAndRecent) {
  constexpr size_t kLimit = 400 << 10;
  OpenGraph g = Encoder();
  const auto program = g.Load({.max_plan_bytes = kLimit});
  const std::vector<Tensor> frequent = {g.Floats({1, 7, 24})};
  CountPlanning(*program, frequent);
  for (int64_t length = 8; length < 120; ++length) {
    CountPlanning(*program, {g.Floats({1, length, 24})});
    ASSERT_EQ(CountPlanning(*program, frequent).hits, 1);
    ASSERT_LE(program->plan_bytes(), kLimit);
  }
  EXPECT_GT(program->plan_bytes(), kLimit / 5);
  EXPECT_EQ(CountPlanning(*program, {g.Floats({1, 8, 24})}).bindings, 1);
}

TEST(ShapeClasses, AnyByteForTrueDecidesAShapeAsOneDoes) {
  OpenGraph g;
  const ValueId flag = g.Open({1}, DataType::kBool);
  g.Output(g.Add("ConstantOfShape", {g.Add("Cast", {flag}, {{"to", int64_t{7}}})}));
  g.Output(g.Add("Dropout", {g.Open({1}), kOmitted, g.Add("Not", {flag})}));
  const uint8_t byte = 2;
  const std::vector<Tensor> inputs = {Tensor::Copy({DataType::kBool, {1}}, &byte), g.Floats({1})};
  const auto outputs = Executor().Run(*g.Load(), inputs);
  ASSERT_OK(outputs);
  EXPECT_EQ(outputs->front().shape(), Shape{1});
}

TEST(ShapeClasses, ClassesShareOneCopyOfDequantizedWeights) {
  OpenGraph g;
  const ValueId scale = g.Constant(Tensor::Scalar(0.01F));
  const ValueId x = g.Add("DequantizeLinear", {g.Open({-1, 4, 9, 9}, DataType::kInt32), scale});
  const ValueId weights =
      g.Add("DequantizeLinear",
            {g.Constant(g.random.Uniform({DataType::kInt8, {32, 4, 3, 3}}, -9, 9)), scale});
  g.Output(g.Add("Conv", {x, weights}));
  const auto program = g.Load();
  const auto weights_for = [&](int64_t batch) {
    const Tensor input = g.random.Uniform({DataType::kInt32, {batch, 4, 9, 9}}, -9, 9);
    const std::shared_ptr<const Plan> plan = *program->PlanFor({&input, 1});
    const auto conv =
        std::ranges::find(plan->steps, "Conv", [](const Step& step) { return step.form->op; });
    return std::pair(plan, plan->buffers[conv->form->inputs[1].buffer].known);
  };
  const auto [one, first] = weights_for(1);
  const auto [several, second] = weights_for(5);
  ASSERT_NE(one->shape_class, several->shape_class);
  ASSERT_NE(first, nullptr);
  EXPECT_EQ(first, second);
}

// Says how many parts each of its calls had.
class PartCounter final : public Op {
 public:
  std::string_view name() const override { return "PartCounter"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& /*inputs*/) const override {
    return TensorInfos{{DataType::kInt64, {}}};
  }
  absl::StatusOr<Kernel> Compile(const CompileArgs& /*args*/) const override {
    return Kernel{
        .run = [](const RunArgs& run) { return Merged().RunTogether({{{nullptr, run}}}); },
        .merging = std::make_shared<Merged>()};
  }

 private:
  struct Merged final : MergingKernel {
    const void* key() const override { return &typeid(Merged); }
    absl::Status RunTogether(std::span<const Part> parts) const override {
      for (const Part& part : parts) *part.args.output<int64_t>() = std::ssize(parts);
      return absl::OkStatus();
    }
  };
};

TEST(MixedBatches, ShareAStepAcrossLengthsAndClassesAndKeepTheirBytes) {
  OpenGraph g = Encoder();
  g.Output(
      g.graph.AddNode(std::make_shared<PartCounter>(), {g.graph.outputs[0].value}, "count")[0]);
  const auto program = g.Load();
  std::vector<Tensor> requests;
  for (const Shape& shape : {Shape{1, 17, 24}, {3, 9, 24}, {1, 1, 24}, {1, 501, 24}, {2, 2, 24}}) {
    requests.push_back(g.Floats(shape));
  }
  std::vector<Call> calls;
  for (const Tensor& request : requests) calls.push_back({{&request, 1}});
  Executor().Run(*program, calls);
  for (const Call& call : calls) {
    Call alone{call.inputs};
    Executor().Run(*g.Load(), {&alone, 1});
    ASSERT_EQ(call.status, alone.status);
    if (!alone.status.ok()) continue;
    EXPECT_TRUE(call.outputs[0] == alone.outputs[0]);
    EXPECT_EQ(Tensor::Copy((*call.infos)[1], call.outputs[1].data()), Tensor::Scalar<int64_t>(4));
  }
}

TEST(MixedBatches, AreSplitToFitTheLimitOfMemory) {
  constexpr size_t kLimit = 300 << 10;
  OpenGraph g;
  g.Output(g.Add("Softmax", {g.Open({-1})}));
  const Tensor input = g.Floats({30'000});
  std::vector<Call> calls(5, Call{{&input, 1}});
  Executor executor;
  executor.Run(*g.Load({.max_arena_bytes = kLimit}), calls);
  for (const Call& call : calls) EXPECT_OK(call.status);
  EXPECT_LE(executor.bytes(), kLimit);
}

TEST(ShapeClasses, ThreadsThatPlanAtOnceAgree) {
  OpenGraph g = Encoder();
  std::vector<std::vector<Tensor>> requests;
  std::vector<std::vector<Tensor>> expected;
  for (int64_t length = 1; length < 12; ++length) {
    requests.push_back({g.Floats({1 + length % 2, length, 24})});
    expected.push_back(*Executor().Run(*g.Load(), requests.back()));
  }
  const auto program = g.Load({.max_plan_bytes = 1});
  std::vector<std::jthread> threads;
  for (const size_t stride : {1, 3, 7}) {
    threads.emplace_back([&, stride] {
      for (size_t i = 0; i < 60; ++i) {
        const size_t request = i * stride % requests.size();
        EXPECT_EQ(*Executor().Run(*program, requests[request]), expected[request]);
      }
    });
  }
}

}  // namespace
}  // namespace octavo::testing
