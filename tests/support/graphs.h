// Runs graphs and single operators through the real planner and executor.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "graph/ops/registry.h"
#include "graph/plan/program.h"

namespace octavo {

void PrintTo(const Tensor& tensor, std::ostream* stream);

namespace testing {

// Builds a graph together with one request for it. Building CHECKs that each operator lowers.
struct TestGraph {
  Graph graph;
  std::vector<Tensor> inputs;

  ValueId Input(Tensor tensor);
  ValueId Constant(Tensor tensor) { return graph.AddConstant(std::move(tensor)); }
  ValueId Add(std::string type, std::vector<ValueId> operands, AttributeMap attributes = {});
  void Output(ValueId value);

  absl::StatusOr<std::vector<Tensor>> Run(const ProgramOptions& options = {}) const;
  // The op name of each step of the plan.
  std::vector<std::string> Steps(const ProgramOptions& options = {}) const;
};

// Runs one operator on request inputs, which take the place of call.inputs. Empty ones are omitted.
absl::StatusOr<std::vector<Tensor>> RunOperator(OperatorCall call,
                                                const std::vector<std::optional<Tensor>>& inputs);

// Equal type and shape, and every element within `tolerance`. NaN equals NaN.
::testing::AssertionResult Near(const Tensor& got, const Tensor& expected, double tolerance);

}  // namespace testing
}  // namespace octavo
