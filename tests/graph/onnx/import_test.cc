#include "graph/onnx/import.h"

#include <gmock/gmock.h>

#include "tests/graph/onnx/models.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"

namespace octavo::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr auto kUnsupported = absl::StatusCode::kUnimplemented;

constexpr std::string_view kScaleAndShift = R"(
    g (float[N] x) => (float[N] y) <float[1] scale = {2}, float shift = {1}> {
      [multiply] scaled = Mul(x, scale)
      y = Add(scaled, shift)
    })";

void ExpectScalesAndShifts(const onnx::ModelProto& model) {
  const auto y = RunImported(Import(model), {Tensor::Vector<float>({1, 2, 3})});
  ASSERT_OK(y);
  EXPECT_EQ(*y, Tensor::Vector<float>({3, 5, 7}));
}

TEST(Import, IgnoresUnusedDomainsNodesAndInitializers) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  model.add_opset_import()->set_domain("com.example");
  model.mutable_opset_import(0)->set_domain("ai.onnx");
  model.mutable_graph()->add_initializer()->set_data_type(onnx::TensorProto::STRING);
  onnx::NodeProto& dead = *model.mutable_graph()->add_node();
  dead.set_op_type("Unheard");
  dead.add_output("unused");
  ExpectScalesAndShifts(model);
}

TEST(Import, AnInitializerListedAsAnInputIsAConstant) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  model.mutable_graph()->add_input()->set_name("scale");
  ExpectScalesAndShifts(model);
}

TEST(Import, SortsNodes) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  model.mutable_graph()->mutable_node()->SwapElements(0, 1);
  ExpectScalesAndShifts(model);
}

TEST(Import, DropsEmptyNamesAtTheEnd) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  model.mutable_graph()->mutable_node(0)->add_input("");
  model.mutable_graph()->mutable_node(0)->add_output("");
  ExpectScalesAndShifts(model);
}

TEST(Import, OutputDeclarationsBindNothing) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  model.mutable_graph()->mutable_output(0)->clear_type();
  ExpectScalesAndShifts(model);
}

TEST(Import, ReadsEveryFormOfOpenDimension) {
  const auto graph = Import(ParseModel(
      "g (int64[-1, batch, ?, 0, 7] x, bool[] any, uint8 one) => (int64[] y) { y = Identity(x) }"));
  ASSERT_OK(graph);
  EXPECT_EQ(graph->inputs[0].shape, Shape({-1, -1, -1, 0, 7}));
  EXPECT_EQ(graph->inputs[1].shape, std::nullopt);
  EXPECT_EQ(graph->inputs[2].shape, Shape());
  EXPECT_EQ(graph->inputs[2].type, DataType::kUint8);
}

TEST(Import, ReadsNarrowTypesFromTheirWideFields) {
  const auto constant = [](std::string_view declaration) {
    return *RunImported(
        Import(ParseModel(absl::StrCat("g () => (float[] c) <", declaration, "> {}"))));
  };
  EXPECT_EQ(constant("int8[2] c = {-128, 127}"), Tensor::Vector<int8_t>({-128, 127}));
  EXPECT_EQ(constant("uint8[2] c = {0, 255}"), Tensor::Vector<uint8_t>({0, 255}));
  EXPECT_EQ(constant("uint32 c = {4000000000}"), Tensor::Scalar<uint32_t>(4000000000));
  EXPECT_EQ(constant("bool[2] c = {0, 2}"), Tensor::Vector<bool>({false, true}));
  // The bits of 1.5.
  EXPECT_EQ(constant("float16 c = {15872}").ToFloats(), std::vector{1.5f});
}

TEST(Import, ListsEveryProblemWithItsNode) {
  const auto graph = Import(ParseModel(R"(
      g (float[N] x, string[1] text) => (float[N] y) <float4e2m1[2] packed = {33}> {
        [first] a = Unheard(x)
        [second] b = Unheard(a)
        [third] c = Relu<slope = 2.0>(b)
        [fourth] d = com.example.Relu(c)
        [fifth] e = Cast<to = 14>(d)
        [sixth] f = Add(e, packed)
        y = Add(f, missing)
      })"));
  EXPECT_EQ(graph.status().code(), kUnsupported);
  EXPECT_THAT(
      std::string(graph.status().message()),
      AllOf(HasSubstr("input 'text': type string is not supported"),
            HasSubstr("Unheard 'first', Unheard 'second': operator Unheard is not supported"),
            HasSubstr("Relu 'third': attribute 'slope' is not supported"),
            HasSubstr("Relu 'fourth': operator com.example.Relu is not supported"),
            HasSubstr("Cast 'fifth': attribute 'to': type complex64 is not supported"),
            HasSubstr("tensor 'packed' of Add 'sixth': type float4e2m1 is not supported"),
            HasSubstr("tensor 'missing' of Add giving 'y': nothing defines it")));
}

TEST(Import, NamesFromTheFileStayText) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  model.mutable_graph()->mutable_node(0)->set_name("größe\n\xff");
  model.mutable_graph()->mutable_node(0)->set_op_type("A\x1b");
  EXPECT_TRUE(Fails(Import(model), kUnsupported, R"(A\x1b 'größe\x0a\xff': operator A\x1b is)"));
}

TEST(Import, RefusesBrokenGraphs) {
  const auto import = [](std::string_view nodes) {
    return Import(ParseModel(absl::StrCat("g (float[1] x) => (float[1] y) {", nodes, "}")));
  };
  EXPECT_TRUE(Fails(import("a = Add(x, y) y = Relu(a)"), kInvalid, "cycle"));
  EXPECT_TRUE(Fails(import("y = Relu(x) y = Abs(x)"), kInvalid, "tensor 'y' is written twice"));
  EXPECT_TRUE(
      Fails(import("x = Constant<value_float = 1.0>() y = Relu(x)"), kInvalid, "defined twice"));
  EXPECT_TRUE(Fails(import("y = Add(x)"), kInvalid, "input 1 is required"));
  EXPECT_TRUE(Fails(import(""), kInvalid, "nothing defines it"));
}

TEST(Import, ChecksATensorsSizeBeforeAllocating) {
  onnx::ModelProto model = ParseModel(kScaleAndShift);
  onnx::TensorProto& scale = *model.mutable_graph()->mutable_initializer(0);
  scale.set_dims(0, int64_t{1} << 39);
  EXPECT_TRUE(Fails(Import(model), kInvalid, "tensor 'scale' of Mul 'multiply': has 1 values"));
  scale.set_raw_data("abc");
  EXPECT_TRUE(Fails(Import(model), kInvalid, "has 3 bytes"));
  scale.set_dims(0, -1);
  EXPECT_TRUE(Fails(Import(model), kInvalid, "negative"));
}

TEST(Import, OtherOpsetsWorkWhereTheOperatorMeansTheSame) {
  ExpectScalesAndShifts(ParseModel(kScaleAndShift, 7));
  ExpectScalesAndShifts(ParseModel(kScaleAndShift, 26));
  EXPECT_OK(Import(ParseModel("g (bool[1] x) => (bool[1] y) { y = Not(x) }", 1)));
  EXPECT_TRUE(Fails(Import(ParseModel(kScaleAndShift, 6)), kUnsupported, "Mul of opset 6"));
  EXPECT_TRUE(Fails(Import(ParseModel(kScaleAndShift, 999)), kUnsupported, "Add of opset 999"));
}

TEST(Import, BatchNormalizationOfOpset7MaySayThatItIsSpatial) {
  const auto import = [](int spatial) {
    return Import(ParseModel(absl::StrCat(R"(
        g (float[1,1,2] x) => (float[] y) <float[1] one = {1}, float[1] four = {4}> {
          y = BatchNormalization<epsilon = 0.0, spatial = )",
                                          spatial, ">(x, one, one, one, four) }"),
                             7));
  };
  const auto y = RunImported(import(1), {Tensor::Of<float>({1, 1, 2}, {3, 5})});
  ASSERT_OK(y);
  EXPECT_EQ(*y, Tensor::Of<float>({1, 1, 2}, {2, 3}));
  EXPECT_TRUE(Fails(import(0), kUnsupported, "'spatial' of 0"));
}

TEST(Import, SaysWhatAFileIsInstead) {
  const std::string model = ParseModel(kScaleAndShift).SerializeAsString();
  EXPECT_TRUE(Fails(ImportOnnxBytes(model.substr(0, model.size() / 2)), kInvalid, "cut short"));
  EXPECT_TRUE(Fails(ImportOnnxBytes(""), kInvalid, "empty"));
  EXPECT_TRUE(
      Fails(ImportOnnxBytes("version https://git-lfs.github.com/spec/v1\n"), kInvalid, "Git LFS"));
  EXPECT_TRUE(Fails(ImportOnnxBytes("PK\x03\x04"), kInvalid, "zip"));
  EXPECT_TRUE(
      Fails(ImportOnnxFile("no/such/model.onnx"), absl::StatusCode::kNotFound, "model.onnx"));
}

}  // namespace
}  // namespace octavo::testing
