#include "tests/support/graphs.h"

#include <cmath>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"
#include "graph/plan/executor.h"

namespace octavo {
namespace {

std::vector<double> ToDoubles(const Tensor& tensor) {
  return VisitType(tensor.type(), [&]<typename T>(T) {
    return std::vector<double>(tensor.values<T>().begin(), tensor.values<T>().end());
  });
}

}  // namespace

void PrintTo(const Tensor& tensor, std::ostream* stream) {
  std::vector<double> values = ToDoubles(tensor);
  values.resize(std::min<size_t>(values.size(), 32));
  *stream << FormatInfo(tensor.info()) << " " << absl::StrJoin(values, " ");
}

namespace testing {

ValueId TestGraph::Input(Tensor tensor) {
  inputs.push_back(std::move(tensor));
  return graph.AddInput(absl::StrCat("input", graph.inputs.size()), inputs.back().type(),
                        std::nullopt);
}

ValueId TestGraph::Add(std::string type, std::vector<ValueId> operands, AttributeMap attributes) {
  const auto outputs =
      AddOperator(graph, {std::move(type), std::move(operands), std::move(attributes)});
  CHECK_OK(outputs);
  return outputs->front();
}

void TestGraph::Output(ValueId value) {
  graph.outputs.push_back({.name = absl::StrCat("output", graph.outputs.size()), .value = value});
}

absl::StatusOr<std::vector<Tensor>> TestGraph::Run(const ProgramOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(graph, options));
  return Executor().Run(*program, inputs);
}

std::vector<std::string> TestGraph::Steps(const ProgramOptions& options) const {
  const auto program = Program::Create(graph, options);
  CHECK_OK(program);
  const auto plan = (*program)->PlanFor(inputs);
  CHECK_OK(plan);
  std::vector<std::string> names;
  for (const Step& step : (*plan)->steps) names.push_back(step.form->op);
  return names;
}

absl::StatusOr<std::vector<Tensor>> RunOperator(OperatorCall call,
                                                const std::vector<std::optional<Tensor>>& inputs) {
  TestGraph test;
  call.inputs.clear();
  for (const auto& input : inputs) call.inputs.push_back(input ? test.Input(*input) : kOmitted);
  ABSL_ASSIGN_OR_RETURN(const auto outputs, AddOperator(test.graph, std::move(call)));
  for (const ValueId output : outputs) test.Output(output);
  return test.Run();
}

::testing::AssertionResult Near(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.info() != expected.info()) {
    return ::testing::AssertionFailure()
           << "got " << FormatInfo(got.info()) << ", expected " << FormatInfo(expected.info());
  }
  const std::vector<double> left = ToDoubles(got);
  const std::vector<double> right = ToDoubles(expected);
  for (size_t i = 0; i < left.size(); ++i) {
    if (left[i] == right[i] || (std::isnan(left[i]) && std::isnan(right[i]))) continue;
    if (!(std::abs(left[i] - right[i]) <= tolerance)) {
      return ::testing::AssertionFailure() << "element " << i << " of " << FormatInfo(got.info())
                                           << " is " << left[i] << ", expected " << right[i];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace testing
}  // namespace octavo
