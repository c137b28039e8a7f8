// Graphs with open dimensions, and requests of any shape for them.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graph/plan/executor.h"
#include "tests/support/graphs.h"
#include "tests/support/random.h"

namespace octavo::testing {

struct OpenGraph : TestGraph {
  ValueId Open(Shape shape, DataType type = DataType::kFloat32) {
    return graph.AddInput(absl::StrCat("input", graph.inputs.size()), type, std::move(shape));
  }
  ValueId Ints(const Shape& values) { return Constant(Tensor::Vector(values)); }
  // As a list of one.
  ValueId SizeOf(ValueId value, int64_t axis) {
    return Add("Gather", {Add("Shape", {value}), Ints({axis})});
  }
  ValueId List(std::vector<ValueId> parts) {
    return Add("Concat", std::move(parts), {{"axis", int64_t{0}}});
  }
  ValueId DynamicLinear(ValueId input, int64_t depth, int64_t columns) {
    const std::vector<ValueId> x =
        *AddOperator(graph, {.type = "DynamicQuantizeLinear", .inputs = {input}, .outputs = 3});
    const ValueId weights = Constant(random.Uniform({DataType::kInt8, {depth, columns}}, -60, 60));
    const ValueId sums =
        Add("Cast", {Add("MatMulInteger", {x[0], weights, x[2]})}, {{"to", int64_t{1}}});
    return Add("Mul", {sums, Add("Mul", {x[1], Constant(Tensor::Scalar(0.01F))})});
  }

  std::shared_ptr<const Program> Load(const ProgramOptions& options = {}) const {
    return Program::Create(graph, options).value();
  }
  Tensor Floats(Shape shape) {
    return random.Uniform({DataType::kFloat32, std::move(shape)}, -2, 2);
  }

  Random random{1};
};

// Runs one request, which must succeed, and says how its plans were come by.
inline PlanningCounts CountPlanning(const Program& program, const std::vector<Tensor>& inputs) {
  Call call{inputs};
  const BatchReport report = Executor().Run(program, {&call, 1});
  EXPECT_EQ(call.status, absl::OkStatus());
  return report.planning;
}

}  // namespace octavo::testing
