// Random operands and windows, and a short way to run one operator.
#pragma once

#include "kernels/window.h"
#include "tests/support/graphs.h"
#include "tests/support/random.h"
#include "tests/support/status.h"

namespace octavo::testing {

inline constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
inline constexpr auto kUnimplemented = absl::StatusCode::kUnimplemented;

// Uniform in [-1, 1].
Tensor Floats(Random& random, Shape shape);

// A valid window of one to three axes, with the attributes that state it.
struct WindowCase {
  Shape spatial;
  Shape kernel;
  AttributeMap attributes;
  Window window;
};
WindowCase RandomWindow(Random& random, bool ceil_mode = false);

Shape Join(Shape front, const Shape& back);

// The first output. A failure fails the test and gives an empty tensor.
Tensor Apply(std::string type, const std::vector<std::optional<Tensor>>& inputs,
             AttributeMap attributes = {}, int opset = kMaxOpset);
Tensor OnlyOutput(const TestGraph& test, const ProgramOptions& options = {});

}  // namespace octavo::testing
