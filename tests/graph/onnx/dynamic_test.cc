// The limits and errors of operators whose shapes depend on the data, and stopping in the middle of
// one operator. Their answers are compared with onnxruntime's end to end.

#include <gtest/gtest.h>

#include <atomic>

#include "absl/strings/substitute.h"
#include "graph/dynamic_op.h"
#include "graph/plan/executor.h"
#include "graph/plan/program.h"
#include "kernels/stop.h"
#include "tests/graph/onnx/models.h"
#include "tests/support/random.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

constexpr auto kBadData = absl::StatusCode::kInvalidArgument;
constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

// `nodes` make y of x.
absl::StatusOr<Tensor> RunNodes(std::string_view nodes, const Tensor& x,
                                const ProgramOptions& options = {}, const Stop* stop = nullptr) {
  const std::string text = absl::Substitute(R"(g (float[] x) => (float[] y)
      <int64 zero = {0}, int64 five = {5}, int64[1] many = {9999999}, float half = {0.5}> { $0 })",
                                            nodes);
  ABSL_ASSIGN_OR_RETURN(Graph graph, Import(ParseModel(text)));
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(std::move(graph), options));
  Call call{{&x, 1}, stop};
  Executor().Run(*program, {&call, 1});
  ABSL_RETURN_IF_ERROR(call.status);
  return Tensor::Copy(call.infos->front(), call.outputs.front().data());
}

Tensor Noise(const Shape& shape) { return Random(1).Uniform({DataType::kFloat32, shape}, 1, 1000); }

constexpr std::string_view kFiveTimes =
    R"([count] y = Loop<body = b (int64 i, bool go) => (bool go, float[] x) {}>(five, ""))";
constexpr std::string_view kRowByRow =
    "y = Scan<num_scan_inputs = 1, body = b (float[2] row) => (float[2] row) {}>(x)";

TEST(Loops, RunUpToTheLimitOfIterations) {
  EXPECT_OK(RunNodes(kFiveTimes, Noise({2}), {.max_loop_iterations = 5}));
  EXPECT_TRUE(Fails(RunNodes(kFiveTimes, Noise({2}), {.max_loop_iterations = 4}), kExhausted,
                    "Loop 'count': would run more than the limit of 4 iterations"));
  EXPECT_OK(RunNodes(kRowByRow, Noise({5, 2}), {.max_loop_iterations = 5}));
  EXPECT_TRUE(Fails(RunNodes(kRowByRow, Noise({int64_t{1} << 39, 0})), kExhausted, "iterations"));
}

TEST(Loops, ThatNeverRunTakeAShapeFromTheBodysDeclaration) {
  const auto y = RunNodes(kRowByRow, Noise({0, 2}));
  ASSERT_OK(y);
  EXPECT_EQ(y->info(), (TensorInfo{DataType::kFloat32, {0, 2}}));
}

TEST(DynamicOperators, KeepToTheLimitOfMemory) {
  const auto refuses = [](std::string_view nodes, const Shape& shape) {
    return Fails(RunNodes(nodes, Noise(shape), {.max_arena_bytes = 1 << 20}), kExhausted,
                 "working memory");
  };
  EXPECT_TRUE(refuses("y = NonZero(x)", {10, 10, 10, 10, 5}));
  EXPECT_TRUE(refuses("y = Unique<axis = 0>(x)", {int64_t{1} << 30, 0}));
  EXPECT_TRUE(refuses("s = SplitToSequence(x) y = SequenceLength(s)", {int64_t{1} << 30, 0}));
  // The same tensor each time, so that only the list grows.
  EXPECT_TRUE(refuses(R"(empty = SequenceEmpty()
      all = Loop<body = b (int64 i, bool go, seq(float) s) => (bool go, seq(float) t) {
        t = SequenceInsert(s, x) }>("", "", empty)
      y = SequenceLength(all))",
                      {1}));
}

TEST(DynamicOperators, NameWhatIsWrongWithTheirData) {
  const auto refuses = [](std::string_view nodes, std::string_view message) {
    return Fails(RunNodes(nodes, Noise({3, 2})), kBadData, message);
  };
  const auto with_rows = [&](std::string_view nodes, std::string_view message) {
    return refuses(absl::StrCat("s = SplitToSequence(x) ", nodes), message);
  };
  EXPECT_TRUE(
      with_rows("y = SequenceAt(s, five)", "position 5 is out of range for a sequence of 3"));
  EXPECT_TRUE(with_rows("t = SequenceInsert(s, five) y = SequenceLength(t)", "int64 cannot join"));
  EXPECT_TRUE(with_rows("t = SequenceInsert(s, x) y = ConcatFromSequence<axis = 1>(t)",
                        "shapes [1,2] and [3,2] may differ only on axis 1"));
  EXPECT_TRUE(with_rows("y = Relu(s)", "sequence"));
  EXPECT_TRUE(with_rows("y = Identity(s)", "output 'y' is not a tensor"));
  EXPECT_TRUE(refuses("y = SequenceLength(x)", "must be a sequence"));
  EXPECT_TRUE(refuses("s = SequenceEmpty() t = SequenceErase(s) y = SequenceLength(t)", "of 0"));
  EXPECT_TRUE(refuses("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "is empty"));
  EXPECT_TRUE(refuses("s = SplitToSequence(x, zero) y = SequenceLength(s)", "must be positive"));
  EXPECT_TRUE(refuses("s = SplitToSequence(x, many) y = SequenceLength(s)", "add up to"));
  EXPECT_TRUE(refuses("c = Constant<value = bool[3] {0, 0, 1}>() y = Compress<axis = 1>(x, c)",
                      "position 2 of only 2"));
  EXPECT_TRUE(refuses("y = NonMaxSuppression(x, x)", "'boxes' is float32[3,2]"));
  EXPECT_TRUE(refuses(R"(y = If<then_branch = t () => (float[] x) {},
                               else_branch = e () => (float[] x) {}>(x))",
                      "the condition is float32[3,2]"));
  EXPECT_TRUE(refuses(R"([walk] y = Loop<body = b (int64 i, bool go) => (bool go, float[] row) {
                           [pick] row = Gather(x, i) }>(five, ""))",
                      "Loop 'walk': iteration 3: Gather 'pick'"));
}

TEST(DynamicOperators, SortMoreThanAFewValues) {
  const Tensor x = Noise({5000});
  std::vector<float> expected = x.ToFloats();
  std::ranges::sort(expected);
  const auto least = RunNodes("k = Shape(x) y, i = TopK<largest = 0>(x, k)", x);
  ASSERT_OK(least);
  EXPECT_EQ(least->ToFloats(), expected);
  expected.erase(std::ranges::unique(expected).begin(), expected.end());
  const auto unique = RunNodes("y = Unique(x)", x);
  ASSERT_OK(unique);
  EXPECT_EQ(unique->ToFloats(), expected);
}

class CountingContext final : public DynamicContext {
 public:
  absl::StatusOr<Tensor> Allocate(TensorInfo info) override {
    ++allocations;
    return Tensor::Allocate(std::move(info));
  }
  absl::StatusOr<std::vector<Datum>> RunBody(size_t, std::vector<Datum> inputs) override {
    return inputs;
  }
  absl::Status CheckStop() const override { return absl::OkStatus(); }
  int64_t max_iterations() const override { return 0; }

  int allocations = 0;
};

TEST(Sequences, AreSeldomCopiedByAppendingEvenWhileShared) {
  CountingContext context;
  std::vector<Sequence> versions = {Sequence(DataType::kInt64)};
  for (int64_t i = 0; i < 1000; ++i) {
    Sequence next = versions.back();
    ASSERT_OK(next.Append(Tensor::Scalar(i), context));
    versions.push_back(std::move(next));
  }
  EXPECT_LE(context.allocations, 10);
  for (int64_t i = 1; i <= 1000; ++i) {
    ASSERT_EQ(versions[i].size(), i);
    ASSERT_EQ(versions[i].items().back(), Tensor::Scalar(i - 1));
  }
}

// Lets more checks pass than the executor makes around a few steps.
class StopInsideAStep final : public Stop {
 public:
  absl::Status Check() const override {
    return ++checks_ <= 12 ? absl::OkStatus() : absl::CancelledError("stopped");
  }

 private:
  mutable std::atomic<int> checks_ = 0;
};

// On the small shape the operator ends before it polls.
void ExpectPolls(std::string_view nodes, const Shape& small, const Shape& large) {
  SCOPED_TRACE(nodes);
  const StopInsideAStep stops[2];
  EXPECT_OK(RunNodes(nodes, Noise(small), {}, &stops[0]));
  EXPECT_EQ(RunNodes(nodes, Noise(large), {}, &stops[1]).status(), absl::CancelledError("stopped"));
}

TEST(Stopping, ReachesInsideEachSlowOperator) {
  constexpr int64_t kLong = 1 << 20;
  for (const std::string_view pool :
       {"y = MaxPool<$0>(x)", "v, y = MaxPool<$0>(x)", "y = AveragePool<$0>(x)",
        R"(q = QuantizeLinear(x, half) f = DequantizeLinear(q, half) p = AveragePool<$0>(f)
           y = QuantizeLinear(p, half))"}) {
    ExpectPolls(absl::Substitute(pool, "kernel_shape = [500000]"), {1, 1, 500000}, {1, 1, kLong});
  }
  ExpectPolls("y = LRN<size = 9999999>(x)", {1, 2}, {1, kLong});
  ExpectPolls(R"(s = Constant<value = float[2] {8, 1}>() y = Resize<mode = "cubic">(x, "", s))",
              {2, 2}, {1024, 1024});
  ExpectPolls(R"(y = Einsum<equation = "ij,kj->ik">(x, x))", {2, 2}, {1024, 1024});
  ExpectPolls("k = Shape(x) y, i = TopK(x, k)", {2}, {kLong});
  ExpectPolls(R"(shape = Constant<value_ints = [-1, 4]>() boxes = Reshape(x, shape)
                 n = Shape<end = 1>(boxes) images = ConstantOfShape<value = int64[1] {0}>(n)
                 y = RoiAlign(x, boxes, images))",
              {1, 1, 2, 2}, {1, 1, 1024, 1024});
  ExpectPolls(R"(y = GridSample<mode = "cubic", padding_mode = "border">(x, x))", {1, 2, 2, 2},
              {1, 256, 256, 2});
  ExpectPolls("y = Unique(x)", {2}, {kLong});
  ExpectPolls(R"(scores = Einsum<equation = "bnc->bcn">(x)
                 y = NonMaxSuppression(x, scores, many, half))",
              {1, 2, 4}, {1, kLong / 4, 4});
  ExpectPolls("s = SplitToSequence(x) y = SequenceLength(s)", {2}, {kLong});
  ExpectPolls(kRowByRow, {2, 2}, {100, 2});
}

}  // namespace
}  // namespace octavo::testing
