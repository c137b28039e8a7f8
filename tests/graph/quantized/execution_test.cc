#include <gtest/gtest.h>
#include <malloc.h>

#include "graph/plan/executor.h"
#include "kernels/parallel.h"
#include "tests/graph/quantized/qdq_graph.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

// Runs requests of very different sizes of value together and alone, and compares their bytes.
void ExpectBatchInvariance(QdqGraph& g) {
  const auto program = *Program::Create(g.graph);
  const auto plan = *program->PlanFor(g.inputs);
  EXPECT_GT(plan->merging_steps, 0);
  std::vector<Tensor> requests;
  for (const double high : {1.0, 40.0, 0.0, 0.01, 3.0, 1e6, 2.0}) {
    requests.push_back(g.random.Uniform(g.inputs[0].info(), -high * g.random.Float(0, 1), high));
  }
  std::vector<Call> calls;
  for (const Tensor& request : requests) calls.push_back({{&request, 1}});
  Executor executor;
  executor.Run(*program, calls);
  for (const Call& batched : calls) {
    Call alone{batched.inputs};
    executor.Run(*program, {&alone, 1});
    ASSERT_OK(batched.status);
    EXPECT_TRUE(alone.outputs == batched.outputs);
  }
}

class Batches : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override { SetKernelThreads(GetParam()); }
  void TearDown() override { SetKernelThreads(1); }
};
INSTANTIATE_TEST_SUITE_P(Threads, Batches, ::testing::Values(1, 2));

TEST_P(Batches, LeaveADynamicModelsAnswersUnchanged) {
  QdqGraph g(1);
  const ValueId x = g.Real({3, 7, 40});
  g.Output(g.Add("Add", {g.DynamicLinear(g.Add("Gelu", {g.DynamicLinear(x, 40, 70)}), 70, 40), x}));
  ExpectBatchInvariance(g);
}

TEST_P(Batches, PadEachRequestWithItsOwnZeroPoint) {
  QdqGraph g(2);
  const std::vector<ValueId> x = *AddOperator(
      g.graph, {.type = "DynamicQuantizeLinear", .inputs = {g.Real({2, 5, 6, 6})}, .outputs = 3});
  g.Output(g.Add("ConvInteger",
                 {x[0], g.Constant(g.random.EightBit({DataType::kUint8, {9, 5, 3, 3}})), x[2],
                  g.Constant(Tensor::Scalar<uint8_t>(100))},
                 {{"pads", Shape{1, 2, 1, 0}}}));
  ExpectBatchInvariance(g);
}

TEST_P(Batches, LeaveAStaticModelsAnswersUnchanged) {
  QdqGraph g(3);
  const ValueId x = g.Round(g.Real({1, 16, 20, 20}));
  const ValueId y = g.Add("Conv", {x, g.Weights({16, 16, 3, 3}, 0)}, {{"pads", Shape{1, 1, 1, 1}}});
  g.Output(g.Round(g.Add("Add", {g.Round(y), x})));
  ExpectBatchInvariance(g);
}

TEST_P(Batches, MergeRequestsOfDifferentLengths) {
  QdqGraph g(7);
  const ValueId x = g.Real({1, 7, 40});
  g.graph.inputs[0].shape = Shape{-1, -1, 40};
  g.Output(g.Add("Add", {g.DynamicLinear(g.Add("Gelu", {g.DynamicLinear(x, 40, 70)}), 70, 40), x}));
  const auto program = *Program::Create(g.graph);
  std::vector<Tensor> requests;
  for (const int64_t length : {5, 1, 33, 2, 130, 5, 17}) {
    const double high = g.random.Pick({0.01, 1.0, 40.0});
    requests.push_back(g.random.Uniform({DataType::kFloat32, {g.random.Int(1, 2), length, 40}},
                                        -high * g.random.Float(0, 1), high));
  }
  std::vector<Call> calls;
  for (const Tensor& request : requests) calls.push_back({{&request, 1}});
  Executor executor;
  EXPECT_TRUE(executor.Run(*program, calls).merges);
  for (const Call& batched : calls) {
    Call alone{batched.inputs};
    executor.Run(*program, {&alone, 1});
    ASSERT_OK(batched.status);
    EXPECT_TRUE(alone.outputs == batched.outputs);
  }
}

TEST(Execution, ADilatedConvolutionKeepsNoMoreThanTheArenaLimit) {
  constexpr size_t kLimit = 16 << 20;
  QdqGraph g(8);
  g.Output(g.Add("ConvInteger",
                 {g.Input(g.random.EightBit({DataType::kUint8, {1, 16, 8, 8}})),
                  g.Constant(g.random.EightBit({DataType::kInt8, {16, 16, 3, 3}}))},
                 {{"dilations", Shape{1000, 1000}}, {"pads", Shape{1000, 1000, 1000, 1000}}}));
  const auto program = *Program::Create(g.graph, {.max_arena_bytes = kLimit});
  // The allocator's own count also sees what a kernel might keep outside the executor.
  const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const size_t before = allocated();
  Executor executor;
  ASSERT_OK(executor.Run(*program, g.inputs));
  EXPECT_LE(executor.bytes(), kLimit);
  EXPECT_LE(allocated(), before + kLimit);
}

TEST(Execution, AnOverflowFailsOnlyItsOwnRequest) {
  QdqGraph g(4);
  const TensorInfo input{DataType::kUint8, {1, 70000}};
  g.Output(g.Add("MatMulInteger",
                 {g.Input(g.random.Uniform(input, 1, 1)),
                  g.Constant(g.random.Uniform({DataType::kInt8, {70000, 1}}, 127, 127))}));
  const Tensor large = g.random.Uniform(input, 255, 255);
  std::vector<Call> calls = {{g.inputs}, {{&large, 1}}, {g.inputs}};
  Executor().Run(**Program::Create(g.graph), calls);
  EXPECT_TRUE(Fails(calls[1].status, absl::StatusCode::kInvalidArgument, "MatMulInteger: a sum"));
  for (const int i : {0, 2}) {
    ASSERT_OK(calls[i].status);
    EXPECT_EQ(Tensor::Copy({DataType::kInt32, {}}, calls[i].outputs[0].data()),
              Tensor::Scalar(70000 * 127));
  }
}

TEST(Planning, RefusesResultsAndWorkingMemoryPastTheLimits) {
  QdqGraph g(5);
  const ValueId outer = g.Add("MatMul", {g.Bytes({3000, 1}), g.Bytes({1, 3000})});
  g.Output(outer);
  EXPECT_TRUE(Fails(g.Run({.max_output_bytes = 1 << 20}), absl::StatusCode::kResourceExhausted,
                    "float32[3000,3000]"));
  EXPECT_TRUE(Fails(g.Run({.max_arena_bytes = 1 << 20}), absl::StatusCode::kResourceExhausted,
                    "working memory"));
}

TEST(Planning, ReusesMemoryAlongAChain) {
  QdqGraph g(6);
  ValueId x = g.Real({64, 64});
  for (int layer = 0; layer < 20; ++layer) x = g.Add("Softmax", {x});
  g.Output(x);
  EXPECT_LE((*(*Program::Create(g.graph))->PlanFor(g.inputs))->arena_bytes,
            3 * g.inputs[0].bytes());
}

}  // namespace
}  // namespace octavo::testing
