#include "graph/plan/program.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "graph/passes/fold_constants.h"
#include "graph/passes/store_weight_rows.h"
#include "graph/plan/executor.h"
#include "graph/plan/plan_cache.h"
#include "graph/plan/planner.h"
#include "graph/weight_cache.h"
#include "kernels/onednn/isa.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// An input that decides a shape is part of the signature, so it has to be small.
constexpr int64_t kMaxPlanTimeElements = 256;

bool Fits(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(
      shape, declared, [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

// One entry for the batch, an RGB image of the usual size, or a short sequence.
int64_t GuessSize(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank != 4) return 16;
  return axis == 1 ? 3 : 224;
}

bool IsStatic(const Port& port) {
  return port.shape && std::ranges::none_of(*port.shape, [](int64_t size) { return size < 0; });
}

absl::Status OutOfMemory() { return absl::ResourceExhaustedError("out of memory"); }

}  // namespace

struct Program::State {
  State(Graph folded, const ProgramOptions& options)
      : graph(std::move(folded)),
        options(options),
        plan_time(FindPlanTimeValues(graph)),
        weights(options.forced_kernel),
        plans(options.max_plans) {}

  const Graph graph;
  const ProgramOptions options;
  const std::vector<bool> plan_time;
  WeightCache weights;
  PlanCache plans;
  // Lets workers that miss on the same signature plan it once.
  std::mutex planning;
};

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}
Program::~Program() = default;

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(Graph graph,
                                                               const ProgramOptions& options) try {
  onednn::DetectIsa();
  ABSL_RETURN_IF_ERROR(FoldConstants(graph));
  if (options.fuse) StoreWeightRows(graph);
  return std::shared_ptr<const Program>(
      new Program(std::make_unique<State>(std::move(graph), options)));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

const std::vector<Port>& Program::inputs() const { return state_->graph.inputs; }
const std::vector<Port>& Program::outputs() const { return state_->graph.outputs; }

size_t Program::constant_bytes() const {
  size_t bytes = 0;
  for (const Value& value : state_->graph.values) {
    if (value.constant) bytes += value.constant->bytes();
  }
  return bytes;
}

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
    if (state_->plan_time[port.value] && tensor.count() > kMaxPlanTimeElements) {
      return Unsupported("the contents of input '", port.name, "' decide a shape, so it may have ",
                         kMaxPlanTimeElements, " elements at most, not ", tensor.count());
    }
  }
  return absl::OkStatus();
}

std::string Program::Signature(std::span<const Tensor> tensors) const {
  std::string signature;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = tensors[i].shape();
    signature.push_back(static_cast<char>(shape.size()));
    signature.append(reinterpret_cast<const char*>(shape.data()), std::span(shape).size_bytes());
    if (state_->plan_time[inputs()[i].value]) {
      signature.append(tensors[i].data<char>(), tensors[i].bytes());
    }
  }
  return signature;
}

absl::StatusOr<std::shared_ptr<const Plan>> Program::PlanFor(std::span<const Tensor> tensors) const
    try {
  ABSL_RETURN_IF_ERROR(CheckInputs(tensors));
  // oneDNN fixes a primitive's thread count when it makes it.
  std::string key = absl::StrCat(KernelThreads(), ":", Signature(tensors));
  if (auto plan = state_->plans.Find(key)) return plan;
  const std::scoped_lock lock(state_->planning);
  if (auto plan = state_->plans.Find(key)) return plan;
  ABSL_ASSIGN_OR_RETURN(Plan made,
                        MakePlan(state_->graph, tensors, state_->options, state_->weights));
  auto plan = std::make_shared<const Plan>(std::move(made));
  state_->plans.Insert(std::move(key), plan);
  return plan;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::vector<Tensor>> Program::SampleInputs() const {
  std::vector<Tensor> tensors;
  size_t bytes = 0;
  for (const Port& port : inputs()) {
    TensorInfo info{port.type, port.shape.value_or(Shape{1})};
    for (size_t axis = 0; axis < info.rank(); ++axis) {
      if (info.shape[axis] < 0) info.shape[axis] = GuessSize(axis, info.rank());
    }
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
  const bool guessed = !std::ranges::all_of(
      inputs(), [&](const Port& port) { return IsStatic(port) && !state_->plan_time[port.value]; });
  const auto verdict = [&](const absl::Status& status) {
    return guessed && !absl::IsUnimplemented(status) ? absl::OkStatus() : status;
  };
  const absl::StatusOr<std::vector<Tensor>> tensors = SampleInputs();
  if (!tensors.ok()) return verdict(tensors.status());
  const absl::StatusOr<std::shared_ptr<const Plan>> plan = PlanFor(*tensors);
  if (!plan.ok()) return verdict(plan.status());
  // Zeros may well be bad data for this model, so the call's status says nothing about it.
  Call call{*tensors};
  Executor().Run(**plan, {&call, 1});
  return absl::OkStatus();
}

}  // namespace octavo
