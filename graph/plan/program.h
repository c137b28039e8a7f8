// A loaded model or operator program: its graph, its packed weights and its cache of plans.
//
//   ABSL_ASSIGN_OR_RETURN(auto program, Program::Create(std::move(graph), {}));
//   ABSL_ASSIGN_OR_RETURN(auto plan, program->PlanFor(inputs));
//   Call call{inputs};
//   executor.Run(*plan, {&call, 1});
//
// Thread-safe. Wherever inputs are passed, there is one per port, in the order of inputs().
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/plan/plan.h"
#include "graph/plan/program_options.h"

namespace octavo {

class Program {
 public:
  // Folds constants. Nothing that depends on a shape is checked until WarmUp or PlanFor.
  static absl::StatusOr<std::shared_ptr<const Program>> Create(Graph graph,
                                                               const ProgramOptions& options = {});
  ~Program();

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  // Of the constants as given. Packed weights take up to about twice as much again.
  size_t constant_bytes() const;

  // Checks types and shapes against the ports. Quick, and never blocks.
  absl::Status CheckInputs(std::span<const Tensor> inputs) const;

  // Equal for requests that share a plan and so may share a batch. Quick, and never blocks.
  std::string Signature(std::span<const Tensor> inputs) const;

  // Checks the inputs and finds or makes their plan, for the calling thread's KernelThreads().
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(std::span<const Tensor> inputs) const;

  // Zero-filled inputs of a plausible shape, with a guess for each open dimension.
  absl::StatusOr<std::vector<Tensor>> SampleInputs() const;

  // Plans and runs SampleInputs(), so that the first request finds its weights packed. Fails if
  // that shows that no request could succeed; a failure that the guess may have caused is ignored.
  absl::Status WarmUp() const;

 private:
  struct State;
  explicit Program(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace octavo
