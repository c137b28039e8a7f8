// A loaded model or operator program: its graph, its packed weights, and what it keeps of the
// shapes that it has seen.
//
//   ABSL_ASSIGN_OR_RETURN(auto program, Program::Create(std::move(graph), {}));
//   Call call{inputs};
//   executor.Run(*program, {&call, 1});
//
// Thread-safe. Wherever inputs are passed, there is one per port, in the order of inputs().
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/plan/plan.h"
#include "graph/plan/program_options.h"
#include "kernels/memory_budget.h"

namespace octavo {

struct Routine;

class Program {
 public:
  // Folds constants. Nothing that depends on a shape is checked until WarmUp or a request.
  static absl::StatusOr<std::shared_ptr<const Program>> Create(Graph graph,
                                                               const ProgramOptions& options = {});
  ~Program();

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const ProgramOptions& options() const;
  const Routine& routine() const;
  // Of the constants as given.
  size_t constant_bytes() const;
  // Of what has been made from them so far, such as packed weights. Small buffers are left out.
  const WeightTally& packed_bytes() const;
  // What counts against ProgramOptions::max_plan_bytes now.
  size_t plan_bytes() const;

  // Checks types and shapes against the ports. Quick, and never blocks.
  absl::Status CheckInputs(std::span<const Tensor> inputs) const;

  // Whether some shape depends on data, so that no one plan serves a whole request.
  bool has_stages() const;
  // For a program without stages: checks the inputs, and finds or makes their plan.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(std::span<const Tensor> inputs) const;

  // Zero-filled inputs of a plausible shape, with a guess for each open dimension.
  absl::StatusOr<std::vector<Tensor>> SampleInputs() const;

  // Runs SampleInputs(), so that the first request finds its weights packed. Fails if that shows
  // that no request could succeed; a failure that the guess may have caused is ignored.
  absl::Status WarmUp() const;

 private:
  struct State;
  explicit Program(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace octavo
