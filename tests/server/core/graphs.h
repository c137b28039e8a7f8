#pragma once

#include "tests/support/graphs.h"

namespace octavo::testing {

// y = x + amount, for an int32 scalar.
inline Graph Adder(int32_t amount) {
  TestGraph test;
  const ValueId x = test.Input(Tensor::Scalar<int32_t>(0));
  test.Output(test.Add("Add", {x, test.Constant(Tensor::Scalar(amount))}));
  return test.graph;
}

}  // namespace octavo::testing
