#include "tests/graph/tensor_ops/apply.h"

#include <numeric>

#include "kernels/cpu/vector_width.h"
#include "kernels/onednn/isa.h"

namespace octavo::testing {

Tensor Apply(std::string type, const Arguments& inputs, AttributeMap attributes, int opset) {
  const auto outputs = RunOperator(
      {.type = std::move(type), .attributes = std::move(attributes), .opset = opset}, inputs);
  EXPECT_OK(outputs);
  return outputs.ok() ? outputs->front() : Tensor();
}

::testing::AssertionResult Refuses(std::string type, const Arguments& inputs,
                                   std::string_view message_part, AttributeMap attributes) {
  return Fails(RunOperator({.type = std::move(type), .attributes = std::move(attributes)}, inputs),
               absl::StatusCode::kInvalidArgument, message_part);
}

Tensor Ints(const Shape& values) { return Tensor::Vector(values); }

Tensor Floats(const std::vector<float>& values) { return Tensor::Vector(values); }

Tensor Counting(const Shape& shape) {
  std::vector<float> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 0.0f);
  return Tensor::Of(shape, values);
}

Shape RandomShape(Random& random) {
  Shape shape(random.Int(0, 4));
  for (int64_t& size : shape) size = random.Int(1, 4);
  if (!shape.empty())
    shape[random.Int(0, std::ssize(shape) - 1)] = random.Pick({2, 7, 16, 17, 33, 300});
  return shape;
}

int64_t BroadcastIndex(const Shape& shape, const Shape& wide_shape, int64_t index) {
  int64_t result = 0;
  int64_t stride = 1;
  auto wide = wide_shape.rbegin();
  for (auto size = shape.rbegin(); size != shape.rend(); ++size, ++wide) {
    result += index % *wide % *size * stride;
    index /= *wide;
    stride *= *size;
  }
  return result;
}

void VectorWidthTest::SetUp() {
  // Detection sets the width too, the first time.
  onednn::DetectIsa();
  cpu::LimitVectorWidth(GetParam());
  if (cpu::VectorBits() < GetParam()) GTEST_SKIP() << "This CPU lacks such vectors";
}

void VectorWidthTest::TearDown() { cpu::LimitVectorWidth(512); }

}  // namespace octavo::testing
