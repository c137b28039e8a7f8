#include "tests/graph/float_ops/cases.h"

namespace octavo::testing {
namespace {

Tensor First(const absl::StatusOr<std::vector<Tensor>>& outputs) {
  EXPECT_OK(outputs);
  return outputs.ok() ? outputs->front() : Tensor();
}

}  // namespace

Tensor Floats(Random& random, Shape shape) {
  return random.Uniform({DataType::kFloat32, std::move(shape)}, -1, 1);
}

WindowCase RandomWindow(Random& random, bool ceil_mode) {
  WindowCase test;
  WindowAttributes window{.ceil_mode = ceil_mode};
  const int64_t rank = random.Int(1, 3);
  for (int64_t axis = 0; axis < rank; ++axis) {
    test.kernel.push_back(random.Int(1, rank == 3 ? 2 : 4));
    window.strides.push_back(random.Int(1, 3));
    window.dilations.push_back(random.Pick({1, 1, 2}));
    window.pads_before.push_back(random.Int(0, 2));
    window.pads_after.push_back(random.Int(0, 2));
    const int64_t span = (test.kernel.back() - 1) * window.dilations.back() + 1;
    const int64_t padding = window.pads_before.back() + window.pads_after.back();
    test.spatial.push_back(std::max<int64_t>(span - padding, 1) + random.Int(0, 12 / rank));
  }
  test.attributes = {{"kernel_shape", test.kernel},
                     {"strides", window.strides},
                     {"dilations", window.dilations},
                     {"pads", Join(window.pads_before, window.pads_after)}};
  if (ceil_mode) test.attributes["ceil_mode"] = int64_t{1};
  test.window = *ResolveWindow(window, test.spatial, test.kernel);
  return test;
}

Shape Join(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Tensor Apply(std::string type, const std::vector<std::optional<Tensor>>& inputs,
             AttributeMap attributes, int opset) {
  return First(RunOperator(
      {.type = std::move(type), .attributes = std::move(attributes), .opset = opset}, inputs));
}

Tensor OnlyOutput(const TestGraph& test, const ProgramOptions& options) {
  return First(test.Run(options));
}

}  // namespace octavo::testing
