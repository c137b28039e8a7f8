#include <gtest/gtest.h>

#include "kernels/stop.h"
#include "tests/graph/plan/open_graph.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

// Keeps as many rows of a product as the input has large values, and multiplies those again.
OpenGraph TwoStages() {
  OpenGraph g;
  const ValueId x = g.Open({-1, 8});
  const ValueId is_large = g.Add("Greater", {x, g.Constant(Tensor::Scalar(1.8F))});
  const ValueId count = g.Add("ReduceSum", {g.Add("Cast", {is_large}, {{"to", int64_t{7}}})});
  const ValueId kept = g.Add(
      "Slice", {g.DynamicLinear(x, 8, 16), g.Ints({0}), g.Add("Reshape", {count, g.Ints({1})})});
  g.Output(g.DynamicLinear(kept, 16, 4));
  return g;
}

TEST(Stages, FuseAndBatchOnBothSidesOfAComputedShape) {
  OpenGraph g = TwoStages();
  const auto program = g.Load();
  std::vector<Tensor> requests;
  for (const int64_t rows : {40, 90, 3, 200}) requests.push_back(g.Floats({rows, 8}));
  std::vector<Call> calls;
  for (const Tensor& request : requests) calls.push_back({{&request, 1}});
  Trace trace;
  EXPECT_TRUE(Executor().Run(*program, calls, &trace).merges);
  ASSERT_EQ(trace.size(), 2);
  for (const TraceEntry& entry : trace) EXPECT_EQ(entry.plan->merging_steps, 1);
  for (const Call& call : calls) {
    ASSERT_OK(call.status);
    const auto large =
        std::ranges::count_if(call.inputs[0].values<float>(), [](float x) { return x > 1.8F; });
    EXPECT_EQ(call.infos->front().shape, (Shape{large, 4}));
    Call alone{call.inputs};
    Executor().Run(*g.Load(), {&alone, 1});
    EXPECT_TRUE(call.outputs == alone.outputs);
  }
}

TEST(Stages, ACountThatTheDataGivesIsBoundWithoutCompiling) {
  OpenGraph g;
  const ValueId limit =
      g.Add("ReduceMax", {g.Open({-1}, DataType::kInt64)}, {{"keepdims", int64_t{0}}});
  g.Output(g.Add("Range", {g.Constant(Tensor::Scalar<int64_t>(0)), limit,
                           g.Constant(Tensor::Scalar<int64_t>(1))}));
  const auto program = g.Load({.max_arena_bytes = 1 << 20});
  CountPlanning(*program, {Tensor::Vector(Shape{3, 9})});
  const PlanningCounts counts = CountPlanning(*program, {Tensor::Vector(Shape{12, 5})});
  EXPECT_EQ(counts.hits, 1);
  EXPECT_EQ(counts.bindings, 1);
  const Tensor huge = Tensor::Vector(Shape{1, 1 << 24});
  EXPECT_TRUE(Fails(Executor().Run(*program, {&huge, 1}), absl::StatusCode::kResourceExhausted,
                    "working memory"));
}

TEST(Stages, ARequestIsNotRefusedForItsNeighboursMemory) {
  OpenGraph g = TwoStages();
  const auto program = g.Load({.max_arena_bytes = 2 << 20});
  const Tensor input = g.Floats({4000, 8});
  std::vector<Call> calls(20, Call{{&input, 1}});
  Executor().Run(*program, calls);
  for (const Call& call : calls) EXPECT_OK(call.status);
}

// Lets so many checks pass.
class StopAfter final : public Stop {
 public:
  explicit StopAfter(int checks) : checks_(checks) {}
  absl::Status Check() const override {
    return --checks_ >= 0 ? absl::OkStatus() : absl::CancelledError("stopped");
  }

 private:
  mutable std::atomic<int> checks_;
};

TEST(Stopping, AtAnyPointLeavesTheRestOfTheBatchUnharmed) {
  OpenGraph g = TwoStages();
  const auto program = g.Load();
  const std::vector<Tensor> requests = {g.Floats({50, 8}), g.Floats({70, 8}), g.Floats({90, 8})};
  std::vector<Call> whole;
  for (const Tensor& request : requests) whole.push_back({{&request, 1}});
  Executor().Run(*program, whole);
  int checks = 0;
  for (bool stopped = true; stopped; ++checks) {
    const StopAfter stop(checks);
    std::vector<Call> calls = {{whole[0].inputs}, {whole[1].inputs, &stop}, {whole[2].inputs}};
    Executor().Run(*program, calls);
    stopped = !calls[1].status.ok();
    if (stopped) EXPECT_EQ(calls[1].status, absl::CancelledError("stopped"));
    for (size_t i = 0; i < calls.size(); ++i) {
      if (i != 1 || !stopped) EXPECT_TRUE(calls[i].outputs == whole[i].outputs);
    }
  }
  EXPECT_GT(checks, 5);
}

}  // namespace
}  // namespace octavo::testing
