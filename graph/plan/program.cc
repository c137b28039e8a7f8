#include "graph/plan/program.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <new>
#include <utility>

#include "graph/passes/evaluate.h"
#include "graph/plan/executor.h"
#include "graph/plan/routine.h"
#include "graph/plan/sample_shapes.h"
#include "graph/weight_cache.h"
#include "kernels/memory_budget.h"
#include "kernels/onednn/isa.h"
#include "kernels/stop.h"

namespace octavo {
namespace {

bool Fits(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(
      shape, declared, [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

// Made-up inputs can set a loop or a product going for hours.
class WarmUpLimit final : public Stop {
 public:
  absl::Status Check() const override {
    return std::chrono::steady_clock::now() < end_ ? absl::OkStatus() : absl::CancelledError();
  }

 private:
  std::chrono::steady_clock::time_point end_ =
      std::chrono::steady_clock::now() + std::chrono::seconds(2);
};

}  // namespace

struct Program::State {
  const std::vector<Port> inputs;
  const std::vector<Port> outputs;
  const ProgramOptions options;
  WeightCache weights{options.forced_kernel};
  Routine routine;
  const WeightTally packed_bytes = std::make_shared<std::atomic<size_t>>(0);
};

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}
Program::~Program() = default;

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(Graph graph,
                                                               const ProgramOptions& options) try {
  onednn::DetectIsa();
  const WeightsScope weights;
  auto state = std::make_unique<State>(graph.inputs, graph.outputs, options);
  ABSL_ASSIGN_OR_RETURN(state->routine,
                        Routine::Build(std::move(graph), {state->options, state->weights}));
  // A stage's guesses pass over failures, and one that was stopped must not be kept.
  ABSL_RETURN_IF_ERROR(EvaluationScope::CheckStop());
  return std::shared_ptr<const Program>(new Program(std::move(state)));
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

const std::vector<Port>& Program::inputs() const { return state_->inputs; }
const std::vector<Port>& Program::outputs() const { return state_->outputs; }
const ProgramOptions& Program::options() const { return state_->options; }
const Routine& Program::routine() const { return state_->routine; }
size_t Program::constant_bytes() const { return routine().constant_bytes; }
const WeightTally& Program::packed_bytes() const { return state_->packed_bytes; }
size_t Program::plan_bytes() const { return routine().cached_bytes(); }
bool Program::has_stages() const { return routine().only_stage() == nullptr; }

absl::Status Program::CheckInputs(std::span<const Tensor> tensors) const {
  if (tensors.size() != inputs().size()) {
    return Invalid("expected ", inputs().size(), " inputs, got ", tensors.size());
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Port& port = inputs()[i];
    const Tensor& tensor = tensors[i];
    if (tensor.type() != port.type) {
      return Invalid("input '", port.name, "' has type ", tensor.type(), " but must be ",
                     port.type);
    }
    if (port.shape && !Fits(tensor.shape(), *port.shape)) {
      return Invalid("input '", port.name, "' has shape ", FormatShape(tensor.shape()),
                     " but must be ", FormatShape(*port.shape));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Plan>> Program::PlanFor(
    std::span<const Tensor> tensors) const {
  ABSL_RETURN_IF_ERROR(CheckInputs(tensors));
  if (has_stages()) return absl::FailedPreconditionError("the program has a plan for each stage");
  const TallyScope tally(packed_bytes());
  PlanningCounts counts;
  return routine().only_stage()->PlanFor(tensors, counts);
}

absl::StatusOr<std::vector<Tensor>> Program::SampleInputs() const {
  std::vector<Tensor> tensors;
  size_t bytes = 0;
  for (const Port& port : inputs()) {
    TensorInfo info = GuessInfo(port);
    ABSL_RETURN_IF_ERROR(
        WithContext(CheckShape(info.shape), absl::StrCat("input '", port.name, "'")));
    bytes += info.bytes();
    if (bytes > state_->options.max_arena_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("input '", port.name, "' is ", FormatInfo(info),
                       ", above the working memory limit of ", state_->options.max_arena_bytes));
    }
    Tensor& tensor = tensors.emplace_back(Tensor::Allocate(std::move(info)));
    std::memset(tensor.mutable_data(), 0, tensor.bytes());
  }
  return tensors;
}

absl::Status Program::WarmUp() const {
  const bool guessed = has_stages() || routine().only_stage()->reads_contents() ||
                       !std::ranges::all_of(inputs(), HasFixedShape);
  const auto verdict = [&](const absl::Status& status) {
    return guessed && !absl::IsUnimplemented(status) ? absl::OkStatus() : status;
  };
  const absl::StatusOr<std::vector<Tensor>> tensors = SampleInputs();
  if (!tensors.ok()) return verdict(tensors.status());
  if (const absl::Status planned = has_stages() ? absl::OkStatus() : PlanFor(*tensors).status();
      !planned.ok()) {
    return verdict(planned);
  }
  const WarmUpLimit limit;
  Call call{*tensors, &limit};
  Executor().Run(*this, {&call, 1});
  // Zeros may well be bad data for this model, so little that goes wrong says anything about it.
  return has_stages() ? verdict(call.status) : absl::OkStatus();
}

}  // namespace octavo
