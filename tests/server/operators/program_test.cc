// Programs of the operator API, from their messages to their plans.
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/substitute.h"
#include "server/operators/lower_program.h"
#include "server/operators/message_digest.h"
#include "server/operators/program_cache.h"
#include "tests/support/graphs.h"
#include "tests/support/random.h"

namespace octavo {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kChannels = 16;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

// Writes a program on NHWC tensors in text format. Each method returns the name of its result.
class BlockTest : public ::testing::Test {
 protected:
  std::string Append(const std::string& operation) {
    std::string name = absl::StrCat("\"t", ++count_, "\"");
    absl::StrAppend(&text_, "operations { outputs: ", name, operation, "}");
    return name;
  }

  std::string Constant(DataType type, const Shape& shape) {
    const Tensor tensor = random_.Uniform({type, shape}, -100, 100);
    return absl::Substitute("tensor { type: DATA_TYPE_$0 shape: $1 data: \"$2\" }",
                            absl::AsciiStrToUpper(TypeName(type)), FormatShape(shape),
                            absl::CEscape({tensor.data<char>(), tensor.bytes()}));
  }

  static std::string Scale(std::string_view field, double scale) {
    return absl::Substitute(" $0quantization { scales: $1 zero_points: 3 }", field, scale);
  }

  std::string Add(const std::string& lhs, const std::string& rhs, double rhs_scale) {
    return Append(absl::StrCat("uniform_quantized_add { lhs { name: ", lhs, "} rhs {", rhs, "}",
                               Scale("lhs_", 0.01), Scale("rhs_", rhs_scale),
                               Scale("output_", 0.01), "}"));
  }

  std::string ConvWithBias(const std::string& input) {
    const std::string sums = Append(absl::StrCat(
        "uniform_quantized_convolution { lhs { name: ", input, "} rhs {",
        Constant(DataType::kInt8, {3, 3, kChannels, kChannels}), "}", Scale("lhs_", 0.1),
        Scale("rhs_", 0.001), Scale("output_", 0.01), R"( padding: PADDING_SAME dimension_numbers {
            input_feature_dimension: 3 input_spatial_dimensions: [1, 2]
            kernel_input_feature_dimension: 2 kernel_output_feature_dimension: 3
            kernel_spatial_dimensions: [0, 1]
            output_feature_dimension: 3 output_spatial_dimensions: [1, 2] }})"));
    return Add(sums, Constant(DataType::kInt32, {kChannels}), 0.02);
  }

  std::string Requantize(const std::string& input, double from, double to, std::string_view type) {
    return Append(absl::StrCat("uniform_requantize { input { name: ", input, "}",
                               Scale("input_", from), Scale("output_", to),
                               " output_type: DATA_TYPE_", type, "}"));
  }

  std::string Relu(const std::string& input) {
    const std::string clipped =
        Append(absl::StrCat("uniform_quantized_clip_by_value { operand { name: ", input,
                            "} min: 3 max: 1000000", Scale("", 0.01), "}"));
    return Requantize(clipped, 0.01, 0.1, "INT8");
  }

  std::string FusedConv(std::string_view form, const std::string& input, std::string_view more) {
    return Append(absl::Substitute(
        R"(quantized_conv2d_with_bias_$0 { input { name: $1 } filter { $2 } bias { $3 }
           input_range { $4 } filter_range { $4 } output_range { max: 60 }
           strides: [1, 1, 1, 1] padding: PADDING_SAME $5 })",
        form, input, Constant(DataType::kInt8, {3, 3, kChannels, kChannels}),
        Constant(DataType::kInt32, {kChannels}), kZeroToTwo, more));
  }

  testing::TestGraph Finish(const std::string& output, DataType input_type) {
    const auto program = Parse<v1::Program>(absl::Substitute(
        "inputs { name: 'x' type: DATA_TYPE_$0 shape: [-1, -1, -1, -1] } $1 outputs: $2",
        absl::AsciiStrToUpper(TypeName(input_type)), text_, output));
    return {LowerProgram(program, 256).value(),
            {random_.EightBit({input_type, {2, 6, 5, kChannels}})}};
  }

  static constexpr std::string_view kZeroToTwo = R"(
      min { tensor { type: DATA_TYPE_FLOAT32 data: "\0\0\0\0" } }
      max { tensor { type: DATA_TYPE_FLOAT32 data: "\0\0\0\x40" } })";

 private:
  testing::Random random_{1};
  std::string text_;
  int count_ = 0;
};

TEST_F(BlockTest, AUniformResidualBlockIsTwoSteps) {
  const std::string branch = ConvWithBias(Relu(ConvWithBias("'x'")));
  const std::string shortcut = Requantize("'x'", 0.1, 0.03, "INT32");
  const testing::TestGraph block =
      Finish(Relu(Add(branch, "name: " + shortcut, 0.03)), DataType::kInt8);

  EXPECT_THAT(block.Steps(), ElementsAre("IntegerConv", "IntegerConv"));
  EXPECT_GT(block.Steps({.fuse = false}).size(), 10U);
  EXPECT_EQ(block.Run().value(), block.Run({.fuse = false, .keep_layouts = false}).value());
}

TEST_F(BlockTest, AFusedResidualBlockIsTwoSteps) {
  const std::string first = FusedConv("and_relu_and_requantize", "'x'", "");
  const std::string sum = absl::StrCat("summand { name: 'x' } summand_range {", kZeroToTwo, "}");
  const testing::TestGraph block =
      Finish(FusedConv("sum_and_relu_and_requantize", first, sum), DataType::kUint8);

  EXPECT_THAT(block.Steps(), ElementsAre("IntegerConv2D", "IntegerConv2D"));
  EXPECT_EQ(block.Run().value(), block.Run({.fuse = false, .keep_layouts = false}).value());
}

std::string Digest(const std::string& text) {
  const auto operation = Parse<v1::Operation>(text);
  return DigestMessage(operation, FindActivations(operation, {}).value().messages).value();
}

TEST(DigestTest, CoversAllButTheContentsOfActivations) {
  constexpr std::string_view kCall = R"(mat_mul_integer {
      a { tensor { type: DATA_TYPE_$0 shape: $1 data: "$2" } }
      b { tensor { type: DATA_TYPE_INT8 shape: $3 data: "$4" } } })";
  const std::string digest = Digest(absl::Substitute(kCall, "INT8", "[1,2]", "ab", "[2,1]", "cd"));
  EXPECT_EQ(digest, Digest(absl::Substitute(kCall, "INT8", "[2,2]", "wxyz", "[2,1]", "cd")));
  EXPECT_NE(digest, Digest(absl::Substitute(kCall, "UINT8", "[1,2]", "ab", "[2,1]", "cd")));
  EXPECT_NE(digest, Digest(absl::Substitute(kCall, "INT8", "[2]", "ab", "[2,1]", "cd")));
  EXPECT_NE(digest, Digest(absl::Substitute(kCall, "INT8", "[1,2]", "ab", "[1,2]", "cd")));
  EXPECT_NE(digest, Digest(absl::Substitute(kCall, "INT8", "[1,2]", "ab", "[2,1]", "ce")));
}

TEST(DigestTest, TellsAxisZeroFromAnOmittedAxis) {
  EXPECT_NE(Digest("uniform_quantize { quantization { axis: 0 } }"),
            Digest("uniform_quantize { quantization {} }"));
}

TEST(ProgramCacheTest, DropsTheLeastRecentlyUsedUntilTheNewOneFits) {
  ProgramCache cache(100);
  for (const char* name : {"a", "b", "c"}) cache.Insert(name, {.label = name, .bytes = 30});
  EXPECT_EQ(cache.Insert("b", {.label = "late", .bytes = 30}).label, "b");
  EXPECT_TRUE(cache.Find("a"));
  cache.Insert("huge", {.bytes = 101});
  cache.Insert("d", {.bytes = 70});
  for (const char* name : {"a", "d"}) EXPECT_TRUE(cache.Find(name)) << name;
  for (const char* name : {"b", "c", "huge"}) EXPECT_FALSE(cache.Find(name)) << name;
}

}  // namespace
}  // namespace octavo
