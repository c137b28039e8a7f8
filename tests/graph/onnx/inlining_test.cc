// What the importer makes of subgraphs and of a model's own functions.

#include <gmock/gmock.h>

#include "absl/strings/substitute.h"
#include "tests/graph/onnx/models.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

std::string Function(std::string_view text, std::string_view header = "", int opset = 21) {
  return absl::Substitute(R"( <domain: "local", $0 opset_import: ["" : $1]> $2 )", header, opset,
                          text);
}

onnx::ModelProto WithFunctions(std::string_view nodes, std::string_view functions) {
  return ParseModel(absl::StrCat("g (float[N] x) => (float[] y) {", nodes, "}", functions));
}

void ExpectGives(const onnx::ModelProto& model, const std::vector<float>& expected) {
  const auto y = RunImported(Import(model), {Tensor::Vector<float>({-4, 2})});
  ASSERT_OK(y);
  EXPECT_EQ(y->ToFloats(), expected);
}

TEST(Functions, TakeAnAttributeFromTheCallThenTheirDefaultThenTheOperators) {
  const std::string functions =
      Function(
          "Leaky <slope: float = 0.5> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }") +
      Function("Pass <k> (v) => (r) { r = local.Leaky<slope: float = @k>(v) }") +
      Function("Bare <k> (v) => (r) { r = LeakyRelu<alpha: float = @k>(v) }");
  ExpectGives(WithFunctions("y = local.Pass<k = 2.0>(x)", functions), {-8, 2});
  ExpectGives(WithFunctions("y = local.Pass(x)", functions), {-2, 2});
  ExpectGives(WithFunctions("y = local.Bare(x)", functions), {-4 * 0.01F, 2});
}

TEST(Functions, ShareTheirTensorsBetweenCallsAndKeepTheirNamesApart) {
  ExpectGives(WithFunctions("y1 = local.F(x) y = local.F(y1)", Function(R"(
      F (y) => (x) { y1 = Constant<value = float[2] {1, 2}>() x = Add(y, y1) })")),
              {-2, 6});
}

TEST(Functions, AreChosenByOverload) {
  const std::string functions = Function("F (v) => (r) { r = Neg(v) }") +
                                Function("F (v) => (r) { r = Abs(v) }", R"(overload: "abs",)");
  ExpectGives(WithFunctions("y = local.F(x)", functions), {4, -2});
  ExpectGives(WithFunctions("y = local.F:abs(x)", functions), {4, 2});
  EXPECT_TRUE(Fails(Import(WithFunctions("y = local.F:other(x)", functions)),
                    absl::StatusCode::kInvalidArgument, "has no overload 'other'"));
}

TEST(Functions, UseTheirOwnOpset) {
  ExpectGives(WithFunctions("y = local.F(x)",
                            Function("F (v) => (r) { r = Clip<min = 0.0>(v) }", "", /*opset=*/10)),
              {0, 2});
}

TEST(Functions, LeaveOutWhatOnlyAnUnnamedOutputNeeds) {
  ExpectGives(WithFunctions("y = local.F(x)",
                            Function("F (v) => (r, extra) { r = Neg(v) extra = Unheard(v) }")),
              {4, -2});
}

TEST(Functions, MayBeGivenAGraphThatReadsTheCallersValues) {
  ExpectGives(
      WithFunctions("y = local.F<body = b () => (float[] r) { r = Add(v, v) }>(x) v = Abs(x)",
                    Function(R"(F <body> (v) => (r) {
                      c = Constant<value = bool {1}>()
                      r = If<then_branch: graph = @body, else_branch: graph = @body>(c) })")),
      {8, 4});
}

TEST(Functions, MayNotRecurse) {
  const std::string functions =
      Function("F (v) => (r) { r = local.G(v) }") + Function("G (v) => (r) { r = local.F(v) }");
  EXPECT_TRUE(Fails(Import(WithFunctions("y = local.F(x)", functions)),
                    absl::StatusCode::kInvalidArgument, "function 'F' calls itself"));
}

// F0 calls F1 as `body` says, with $0 for its number, and so on down to `last`.
onnx::ModelProto Chain(int length, std::string_view body, std::string_view last = "r = Neg(v)") {
  std::string functions = Function(absl::Substitute("F$0 (v) => (r) { $1 }", length - 1, last));
  for (int i = 0; i + 1 < length; ++i) {
    functions +=
        Function(absl::Substitute("F$0 (v) => (r) { $1 }", i, absl::Substitute(body, i + 1)));
  }
  return WithFunctions("y = local.F0(x)", functions);
}

TEST(Functions, HaveLimitsOfDepthAndSize) {
  constexpr auto kUnimplemented = absl::StatusCode::kUnimplemented;
  ExpectGives(Chain(32, "r = local.F$0(v)"), {4, -2});
  EXPECT_TRUE(Fails(Import(Chain(33, "r = local.F$0(v)")), kUnimplemented, "more than 32 deep"));
  constexpr std::string_view kTwice = "u = local.F$0(v) r = local.F$0(u)";
  EXPECT_TRUE(Fails(Import(Chain(32, kTwice)), kUnimplemented, "more than 200000 nodes"));
  // Only 128 copies, of a long name.
  const std::string named = absl::StrCat("[", std::string(1 << 20, 'n'), "] r = Neg(v)");
  EXPECT_TRUE(Fails(Import(Chain(8, kTwice, named)), kUnimplemented, "64 MiB"));
}

onnx::ModelProto NestedBranches(int depth) {
  std::string nodes = "y = Neg(x)";
  for (int i = 0; i < depth; ++i) {
    nodes = absl::Substitute(R"(y = If<then_branch = t () => (float[] y) { $0 },
                                       else_branch = e () => (float[] x) {}>(c))",
                             nodes);
  }
  return WithFunctions(nodes + " top = ReduceMax(x) c = Cast<to = 9>(top)", "");
}

TEST(Subgraphs, ReadOuterValuesDownToTheLimitOfDepth) {
  ExpectGives(NestedBranches(16), {4, -2});
  EXPECT_TRUE(
      Fails(Import(NestedBranches(17)), absl::StatusCode::kUnimplemented, "more than 16 deep"));
}

TEST(Subgraphs, AndFunctionsAddTheirProblemsToTheModels) {
  const auto graph = Import(WithFunctions(R"(
      [outer] a = Unheard(x)
      [decode] b = Loop<body = b (int64 i, bool go, float[] s) => (bool go, float[] next) {
        [inner] t = Unheard(s)
        [half] next = Cast<to = 14>(t)
      }>("", "", a)
      [map] c = SequenceMap<body = m (float[] v) => (float[] r) { [lost] r = Add(v, t) }>(b)
      [block] y = local.F(c))",
                                          Function(R"(F (v) => (r) {
      [p] u = Unheard(v) [q] w = Unheard(u) [leak] r = Add(w, x) })")));
  EXPECT_EQ(graph.status().message(),
            "Unheard 'outer', Unheard 'inner' in Loop 'decode', Unheard 'p' in F 'block' and 1 more"
            ": operator Unheard is not supported; "
            "Cast 'half' in Loop 'decode': attribute 'to': type complex64 is not supported; "
            "tensor 't' of Add 'lost' in SequenceMap 'map', tensor 'x' of Add 'leak' in F 'block'"
            ": nothing defines it; "
            "SequenceMap 'map': operator SequenceMap is not supported. "
            "Export the model without these; docs/onnx-operators.md lists what it may use");
}

}  // namespace
}  // namespace octavo::testing
