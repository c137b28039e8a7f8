// ONNX's If, Loop and Scan. The values that their bodies capture follow their own inputs.

#include <algorithm>
#include <limits>
#include <optional>

#include "graph/ops/dynamic/random.h"
#include "graph/ops/dynamic/slices.h"
#include "graph/ops/registry.h"

namespace octavo {
namespace {

absl::StatusOr<bool> ReadCondition(const Datum& datum) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  if (tensor != nullptr && tensor->type() == DataType::kBool && tensor->count() == 1) {
    return *tensor->data<bool>();
  }
  return Invalid("the condition is ", tensor != nullptr ? FormatInfo(tensor->info()) : "a sequence",
                 " but must be one bool");
}

absl::StatusOr<Data> RunIf(DynamicCall& call) {
  ABSL_ASSIGN_OR_RETURN(const bool condition, ReadCondition(call.TakeRange(0, 1).front()));
  return call.context().RunBody(condition ? 0 : 1, call.TakeRange(1, call.input_count()));
}

// A result that stacks one tensor from each iteration.
struct StackedOutput {
  JoinRule rule;
  // As the body declares it.
  Port port;

  // No iteration ran, so the declaration is all there is to go by.
  absl::StatusOr<Tensor> MakeEmpty(DynamicCall& call) const {
    Shape shape = port.shape.value_or(Shape());
    std::ranges::replace(shape, -1, 0);
    ABSL_ASSIGN_OR_RETURN(const int axis,
                          NormalizeAxis(port.shape ? rule.axis : 0, shape.size() + 1));
    shape.insert(shape.begin() + axis, 0);
    return call.context().Allocate({port.type, std::move(shape)});
  }
};

// What Loop and Scan share. A body gives the next state, and then a tensor for each stack.
class Iterations {
 public:
  Iterations(DynamicCall& call, Data state, Data captured, std::span<const StackedOutput> outputs)
      : call_(call),
        state_(std::move(state)),
        captured_(std::move(captured)),
        outputs_(outputs),
        stacks_(outputs.size()) {}

  int64_t count() const { return count_; }
  const Data& state() const { return state_; }

  absl::Status CheckLimit(int64_t iterations) const {
    const int64_t limit = call_.context().max_iterations();
    if (iterations <= limit) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("would run more than the limit of ", limit, " iterations"));
  }

  // The body takes `before`, the state, `after` and the captured values.
  absl::Status Step(Data before, Data after) {
    ABSL_RETURN_IF_ERROR(CheckLimit(count_ + 1));
    Data inputs = std::move(before);
    std::ranges::move(state_, std::back_inserter(inputs));
    std::ranges::move(after, std::back_inserter(inputs));
    inputs.insert(inputs.end(), captured_.begin(), captured_.end());
    const IterationScope scope(count_);
    absl::StatusOr<Data> results = call_.context().RunBody(0, std::move(inputs));
    if (!results.ok()) return WithContext(results.status(), absl::StrCat("iteration ", count_));
    for (size_t i = 0; i < stacks_.size(); ++i) {
      auto* tensor = std::get_if<Tensor>(&(*results)[state_.size() + i]);
      if (tensor == nullptr) return Invalid("scan output ", i, " is a sequence, not a tensor");
      if (!stacks_[i]) stacks_[i].emplace(tensor->type());
      ABSL_RETURN_IF_ERROR(stacks_[i]->Append(std::move(*tensor), call_.context()));
    }
    results->resize(state_.size());
    state_ = *std::move(results);
    ++count_;
    return absl::OkStatus();
  }

  // The last state, and then the stacks.
  absl::StatusOr<Data> Finish() {
    for (size_t i = 0; i < stacks_.size(); ++i) {
      absl::StatusOr<Tensor> stacked =
          stacks_[i] ? Join(*stacks_[i], outputs_[i].rule, call_) : outputs_[i].MakeEmpty(call_);
      if (!stacked.ok()) return WithContext(stacked.status(), absl::StrCat("scan output ", i));
      state_.emplace_back(*std::move(stacked));
      stacks_[i].reset();
    }
    return std::move(state_);
  }

 private:
  DynamicCall& call_;
  Data state_;
  Data captured_;
  std::span<const StackedOutput> outputs_;
  std::vector<std::optional<Sequence>> stacks_;
  int64_t count_ = 0;
};

struct LoopForm {
  // The most iterations, the condition and the carried values.
  size_t own_inputs;
  // A scalar, or a list of one if the body declares it so.
  Shape counter_shape;
  std::vector<StackedOutput> stacked;

  // The condition is the first part of the state.
  absl::StatusOr<Data> operator()(DynamicCall& call) const {
    ABSL_ASSIGN_OR_RETURN(const int64_t most,
                          call.TakeInt(0, "M", std::numeric_limits<int64_t>::max()));
    Data state = call.TakeRange(1, own_inputs);
    if (std::holds_alternative<std::monostate>(state.front())) {
      ABSL_ASSIGN_OR_RETURN(state.front(), call.MakeScalar(true));
    }
    Iterations loop(call, std::move(state), call.TakeRange(own_inputs, call.input_count()),
                    stacked);
    while (loop.count() < most) {
      ABSL_ASSIGN_OR_RETURN(const bool goes_on, ReadCondition(loop.state().front()));
      if (!goes_on) break;
      ABSL_ASSIGN_OR_RETURN(const Tensor counter, call.MakeScalar(loop.count()));
      ABSL_RETURN_IF_ERROR(loop.Step({counter.Reshaped(counter_shape)}, {}));
    }
    ABSL_ASSIGN_OR_RETURN(Data results, loop.Finish());
    results.erase(results.begin());
    return results;
  }
};

struct ScanForm {
  size_t states;
  // How each scanned input would be put together from its slices.
  std::vector<JoinRule> scanned;
  std::vector<StackedOutput> stacked;

  absl::StatusOr<Data> operator()(DynamicCall& call) const {
    std::vector<Tensor> tensors(scanned.size());
    std::vector<int> axes(scanned.size());
    int64_t length = 0;
    for (size_t i = 0; i < scanned.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(tensors[i], call.TakeTensor(states + i, "scan_inputs"));
      ABSL_ASSIGN_OR_RETURN(axes[i], NormalizeAxis(scanned[i].axis, tensors[i].shape().size()));
      const int64_t size = tensors[i].shape()[axes[i]];
      if (i > 0 && size != length) {
        return Invalid("scan input ", i, " has length ", size, " but the first has ", length);
      }
      length = size;
    }
    Iterations scan(call, call.TakeRange(0, states),
                    call.TakeRange(states + scanned.size(), call.input_count()), stacked);
    ABSL_RETURN_IF_ERROR(scan.CheckLimit(length));
    while (scan.count() < length) {
      Data slices(scanned.size());
      for (size_t i = 0; i < scanned.size(); ++i) {
        const int64_t position = scanned[i].reverses ? length - 1 - scan.count() : scan.count();
        ABSL_ASSIGN_OR_RETURN(slices[i], CopySlice(tensors[i], axes[i], position, call));
      }
      ABSL_RETURN_IF_ERROR(scan.Step({}, std::move(slices)));
    }
    return scan.Finish();
  }
};

// A body that takes `inputs` values besides those captured, and gives `outputs` or more.
absl::StatusOr<Graph> ReadBody(Lowering& lowering, std::string_view name, size_t inputs,
                               size_t outputs) {
  const auto body = lowering.attributes.Find<Subgraph>(name);
  if (!body) return Invalid("attribute '", name, "' is required, and must be a graph");
  const size_t own = (*body)->inputs.size() - lowering.call.captured.size();
  if (own != inputs) return Invalid("'", name, "' has ", own, " inputs but must have ", inputs);
  if ((*body)->outputs.size() < outputs) {
    return Invalid("'", name, "' has ", (*body)->outputs.size(), " outputs but must have ",
                   outputs);
  }
  return **body;
}

absl::Status EmitWithBodies(Lowering& lowering, std::string_view name, DynamicFunction function,
                            std::vector<Graph> bodies, size_t own_inputs) {
  std::vector<ValueId> inputs = lowering.call.inputs;
  inputs.resize(own_inputs, kOmitted);
  inputs.insert(inputs.end(), lowering.call.captured.begin(), lowering.call.captured.end());
  return lowering.Emit(MakeDynamicOp(name, std::move(function), std::move(bodies)),
                       std::move(inputs));
}

absl::Status CheckGivenFrom(const Lowering& lowering, size_t first) {
  for (size_t i = first; i < lowering.call.inputs.size(); ++i) {
    if (lowering.input(i) == kOmitted) return Invalid("input ", i, " is required");
  }
  return absl::OkStatus();
}

// `side` is "input" or "output".
absl::StatusOr<std::vector<JoinRule>> ReadScanRules(Attributes& attributes, std::string_view side,
                                                    size_t count) {
  std::vector<JoinRule> rules(count, {.stacks = true});
  for (const bool is_axes : {true, false}) {
    const std::string name = absl::StrCat("scan_", side, is_axes ? "_axes" : "_directions");
    const Shape values = attributes.Ints(name);
    if (!values.empty() && values.size() != count) {
      return Invalid("attribute '", name, "' has ", values.size(), " values but must have ", count);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_axes) {
        rules[i].axis = values[i];
      } else if (values[i] == 0 || values[i] == 1) {
        rules[i].reverses = values[i] == 1;
      } else {
        return Invalid("attribute '", name, "' holds ", values[i], " but may hold only 0 and 1");
      }
    }
  }
  return rules;
}

}  // namespace

absl::Status LowerIf(Lowering& lowering) {
  std::vector<Graph> bodies(2);
  ABSL_ASSIGN_OR_RETURN(bodies[0], ReadBody(lowering, "then_branch", 0, lowering.call.outputs));
  ABSL_ASSIGN_OR_RETURN(bodies[1], ReadBody(lowering, "else_branch", 0, lowering.call.outputs));
  return EmitWithBodies(lowering, "If", RunIf, std::move(bodies), 1);
}

absl::Status LowerLoop(Lowering& lowering) {
  ABSL_RETURN_IF_ERROR(CheckGivenFrom(lowering, 2));
  const size_t inputs = std::max<size_t>(lowering.call.inputs.size(), 2);
  const size_t outputs = 1 + std::max(inputs - 2, lowering.call.outputs);
  std::vector<Graph> bodies(1);
  ABSL_ASSIGN_OR_RETURN(bodies[0], ReadBody(lowering, "body", inputs, outputs));
  LoopForm form{inputs};
  if (bodies[0].inputs[0].shape == Shape{1}) form.counter_shape = {1};
  for (size_t i = inputs - 1; i < outputs; ++i) {
    form.stacked.push_back({{.stacks = true}, bodies[0].outputs[i]});
  }
  return EmitWithBodies(lowering, "Loop", std::move(form), std::move(bodies), inputs);
}

absl::Status LowerScan(Lowering& lowering) {
  if (lowering.opset() < 9) {
    return Unsupported("Scan of opset 8 is not supported; convert the model to a later opset");
  }
  ABSL_RETURN_IF_ERROR(CheckGivenFrom(lowering, 0));
  const size_t inputs = lowering.call.inputs.size();
  const int64_t scanned = lowering.attributes.Int("num_scan_inputs", 0);
  if (scanned < 1 || std::cmp_greater(scanned, inputs)) {
    return Invalid("attribute 'num_scan_inputs' is ", scanned, " but must be from 1 to ", inputs);
  }
  ScanForm form{inputs - scanned};
  std::vector<Graph> bodies(1);
  ABSL_ASSIGN_OR_RETURN(
      bodies[0], ReadBody(lowering, "body", inputs, std::max(form.states, lowering.call.outputs)));
  ABSL_ASSIGN_OR_RETURN(form.scanned, ReadScanRules(lowering.attributes, "input", scanned));
  const std::vector<Port>& ports = bodies[0].outputs;
  ABSL_ASSIGN_OR_RETURN(const std::vector<JoinRule> rules,
                        ReadScanRules(lowering.attributes, "output", ports.size() - form.states));
  for (size_t i = form.states; i < lowering.call.outputs; ++i) {
    form.stacked.push_back({rules[i - form.states], ports[i]});
  }
  return EmitWithBodies(lowering, "Scan", std::move(form), std::move(bodies), inputs);
}

}  // namespace octavo
