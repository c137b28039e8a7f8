// Short forms for running one operator through the planner and executor.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/graphs.h"
#include "tests/support/random.h"
#include "tests/support/status.h"

namespace octavo::testing {

using Arguments = std::vector<std::optional<Tensor>>;

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr int64_t kInt64Min = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();

// The first output. A failure fails the test, and gives an empty tensor.
Tensor Apply(std::string type, const Arguments& inputs, AttributeMap attributes = {},
             int opset = kMaxOpset);

// The operator gives INVALID_ARGUMENT, with `message_part`.
::testing::AssertionResult Refuses(std::string type, const Arguments& inputs,
                                   std::string_view message_part, AttributeMap attributes = {});

Tensor Ints(const Shape& values);
Tensor Floats(const std::vector<float>& values);
// 0, 1, 2 and so on, as float32.
Tensor Counting(const Shape& shape);

// Up to four axes. One is often longer than a vector, and no multiple of it.
Shape RandomShape(Random& random);

// The element of a tensor of `shape` that broadcasting reads for element `index` of `wide_shape`.
int64_t BroadcastIndex(const Shape& shape, const Shape& wide_shape, int64_t index);

// Runs each test with every width of vector that the CPU has.
class VectorWidthTest : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override;
  void TearDown() override;
};

}  // namespace octavo::testing
