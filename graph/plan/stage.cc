#include "graph/plan/stage.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "graph/passes/fold_constants.h"
#include "graph/passes/specialize.h"
#include "graph/plan/sample_shapes.h"
#include "kernels/memory_budget.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// An input that decides a shape is part of the signature, so it has to be small.
constexpr int64_t kMaxPlanTimeElements = 1 << 16;

// A request of a new size tries the classes in turn.
constexpr size_t kMaxClasses = 64;
constexpr size_t kClassesAlwaysKept = 4;

// A kernel's own state is not visible; this is typical.
constexpr size_t kBytesPerKernel = 512;

size_t BytesOf(const Plan& plan) {
  size_t bytes = sizeof(Plan) + plan.steps.size() * (sizeof(Step) + kBytesPerKernel) +
                 plan.buffers.size() * sizeof(Buffer) + plan.infos.size() * 2 * sizeof(TensorInfo);
  for (const Tensor& tensor : plan.bound) bytes += tensor.bytes() + 4 * sizeof(Tensor);
  return bytes;
}

// Only the inputs that decide shapes have contents. Empty if no guess can be made.
std::optional<std::vector<Tensor>> Probe(const Graph& graph, const std::vector<bool>& plan_time,
                                         const SizeGuess& guess) {
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs) {
    const TensorInfo info = GuessInfo(port, guess);
    if (!port.shape || !CheckShape(info.shape).ok()) return std::nullopt;
    if (!plan_time[port.value]) {
      inputs.push_back(Tensor::View(info, nullptr));
      continue;
    }
    if (info.count() > kMaxPlanTimeElements) return std::nullopt;
    Tensor& input = inputs.emplace_back(Tensor::Allocate(info));
    VisitType(info.type, [&]<typename T>(T) {
      std::fill_n(input.mutable_data<T>(), info.count(), static_cast<T>(guess.batch - 2));
    });
  }
  return inputs;
}

// From the model alone, and not from its traffic, on which no answer may depend.
std::vector<bool> GuessSteadyValues(const Graph& graph, const std::vector<bool>& plan_time) {
  const auto is_fixed = [&](const Port& port) {
    return HasFixedShape(port) && !plan_time[port.value];
  };
  if (std::ranges::all_of(graph.inputs, is_fixed)) return std::vector(graph.values.size(), true);
  const auto first = Probe(graph, plan_time, {.batch = 2, .length = 16, .side = 224});
  const auto second = Probe(graph, plan_time, {.batch = 3, .length = 72, .side = 448});
  if (!first || !second) return std::vector(graph.values.size(), false);
  return FindSteadyValues(graph, *first, *second);
}

}  // namespace

Stage::Stage(Graph graph, const ShapeClass::Context& context, size_t cache_bytes)
    : graph_(std::move(graph)),
      context_(context),
      cache_bytes_(cache_bytes),
      plan_time_(FindPlanTimeValues(graph_)),
      steady_(GuessSteadyValues(graph_, plan_time_)) {}

absl::StatusOr<std::shared_ptr<const Plan>> Stage::PlanFor(std::span<const Tensor> inputs,
                                                           PlanningCounts& counts) const try {
  ABSL_ASSIGN_OR_RETURN(std::string signature, Signature(inputs));
  Classes classes;
  {
    const absl::MutexLock lock(mutex_);
    if (const auto found = index_.find(signature); found != index_.end()) {
      plans_.splice(plans_.begin(), plans_, found->second);
      ++counts.hits;
      return found->second->plan;
    }
    classes = classes_;
  }
  const auto start = std::chrono::steady_clock::now();
  const absl::Cleanup count_time = [&] { counts.time += std::chrono::steady_clock::now() - start; };
  ABSL_ASSIGN_OR_RETURN(Plan made, MakePlan(inputs, classes, counts));
  auto plan = std::make_shared<const Plan>(std::move(made));
  Keep(std::move(signature), plan);
  return plan;
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

bool Stage::reads_contents() const {
  return std::ranges::any_of(graph_.inputs,
                             [&](const Port& port) { return plan_time_[port.value]; });
}

size_t Stage::cached_bytes() const {
  const absl::MutexLock lock(mutex_);
  return plan_bytes_ + class_bytes_;
}

absl::StatusOr<std::string> Stage::Signature(std::span<const Tensor> inputs) const {
  std::string signature;
  const auto append = [&](const auto& value) {
    signature.append(reinterpret_cast<const char*>(&value), sizeof(value));
  };
  append(KernelThreads());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    append(input.type());
    append(static_cast<uint8_t>(input.shape().size()));
    std::ranges::for_each(input.shape(), append);
    if (!plan_time_[graph_.inputs[i].value]) continue;
    if (input.count() > kMaxPlanTimeElements) {
      return Invalid("the contents of '", graph_.inputs[i].name,
                     "' decide a shape, so it may have ", kMaxPlanTimeElements,
                     " elements at most, not ", input.count());
    }
    signature.append(input.data<char>(), input.bytes());
  }
  return signature;
}

absl::StatusOr<Plan> Stage::MakePlan(std::span<const Tensor> inputs, const Classes& classes,
                                     PlanningCounts& counts) const {
  for (const std::shared_ptr<const ShapeClass>& shape_class : classes) {
    if (shape_class->threads() != KernelThreads()) continue;
    if (std::optional<absl::StatusOr<Plan>> plan = shape_class->Bind(inputs)) {
      ++counts.bindings;
      return *std::move(plan);
    }
  }
  ++counts.compilations;
  const WeightsScope weights;
  return ShapeClass::Compile(graph_, inputs, steady_, context_);
}

void Stage::Keep(std::string signature, const std::shared_ptr<const Plan>& plan) const {
  const size_t bytes = BytesOf(*plan) + signature.size();
  // Declared before the lock, so that they are freed after it is released.
  Plans evicted;
  Classes evicted_classes;
  const absl::MutexLock lock(mutex_);
  if (index_.contains(signature)) return;

  if (std::erase(classes_, plan->shape_class) == 0) class_bytes_ += plan->shape_class->bytes();
  classes_.insert(classes_.begin(), plan->shape_class);
  while (classes_.size() > kMaxClasses ||
         (classes_.size() > kClassesAlwaysKept && class_bytes_ > cache_bytes_ / 2)) {
    class_bytes_ -= classes_.back()->bytes();
    for (auto cached = plans_.begin(); cached != plans_.end();) {
      const auto current = cached++;
      if (current->plan->shape_class == classes_.back()) Evict(current, evicted);
    }
    evicted_classes.push_back(std::move(classes_.back()));
    classes_.pop_back();
  }

  // A plan is far cheaper to make again than a class.
  const size_t room =
      std::min(cache_bytes_ / 4, cache_bytes_ - std::min(class_bytes_, cache_bytes_));
  while (!plans_.empty() && plan_bytes_ + bytes > room) {
    Evict(std::prev(plans_.end()), evicted);
  }
  plans_.push_front({std::move(signature), plan, bytes});
  index_.emplace(plans_.front().signature, plans_.begin());
  plan_bytes_ += bytes;
}

void Stage::Evict(Plans::iterator plan, Plans& evicted) const {
  plan_bytes_ -= plan->bytes;
  index_.erase(plan->signature);
  evicted.splice(evicted.end(), plans_, plan);
}

}  // namespace octavo
