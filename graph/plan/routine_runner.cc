#include "graph/plan/routine_runner.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "graph/plan/shape_class.h"
#include "graph/plan/stage_batch.h"
#include "kernels/stop.h"

namespace octavo {
namespace {

// What a tensor takes besides its elements, so that a loop cannot pile up empty ones for free.
constexpr size_t kBytesPerTensor = 256;

std::vector<Datum> ReadAll(const std::vector<Routine::Read>& reads, std::vector<Datum>& variables) {
  std::vector<Datum> data(reads.size());
  for (size_t i = 0; i < reads.size(); ++i) {
    if (reads[i].variable == kOmitted) continue;
    Datum& variable = variables[reads[i].variable];
    data[i] = reads[i].is_last ? std::exchange(variable, {}) : variable;
  }
  return data;
}

TensorInfos InfosOfTensors(const std::vector<Datum>& data) {
  TensorInfos infos;
  for (const Datum& datum : data) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) infos.push_back(tensor->info());
  }
  return infos;
}

absl::Status TakeTensors(std::vector<Datum>& data, std::string_view label,
                         std::vector<Tensor>& tensors) {
  for (Datum& datum : std::exchange(data, {})) {
    auto* tensor = std::get_if<Tensor>(&datum);
    if (tensor == nullptr) {
      return Invalid(label, ", or a node near it, is given a sequence where it needs a tensor");
    }
    tensors.push_back(std::move(*tensor));
  }
  return absl::OkStatus();
}

}  // namespace

class RoutineRunner::Context final : public DynamicContext {
 public:
  Context(RoutineRunner& runner, const Routine::Part& part, const Stop* stop)
      : runner_(runner), part_(part), stop_(stop) {}

  absl::StatusOr<Tensor> Allocate(TensorInfo info) override {
    return runner_.Allocate(std::move(info));
  }

  absl::StatusOr<std::vector<Datum>> RunBody(size_t index, std::vector<Datum> inputs) override {
    const Routine& body = part_.bodies[index];
    if (inputs.size() != body.inputs.size()) {
      return Invalid("its body has ", body.inputs.size(), " inputs but is given ", inputs.size());
    }
    RoutineCall call{std::move(inputs), stop_, CheckStop()};
    ++runner_.depth_;
    runner_.Run(body, {&call, 1});
    --runner_.depth_;
    ABSL_RETURN_IF_ERROR(call.status);
    return std::move(call.data);
  }

  absl::Status CheckStop() const override {
    return stop_ == nullptr ? absl::OkStatus() : stop_->Check();
  }
  int64_t max_iterations() const override { return runner_.options_.max_loop_iterations; }

 private:
  RoutineRunner& runner_;
  const Routine::Part& part_;
  const Stop* stop_;
};

void RoutineRunner::Run(const Routine& routine, std::span<RoutineCall> calls, Trace* trace) {
  std::vector<std::vector<Datum>> variables(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].status.ok()) continue;
    variables[i].resize(routine.variable_count);
    for (const auto& [variable, constant] : routine.constants) variables[i][variable] = constant;
    for (size_t input = 0; input < routine.inputs.size(); ++input) {
      variables[i][routine.inputs[input]] = std::move(calls[i].data[input]);
    }
  }
  for (const Routine::Part& part : routine.parts) {
    for (size_t i = 0; i < calls.size(); ++i) {
      if (calls[i].status.ok()) calls[i].data = ReadAll(part.inputs, variables[i]);
    }
    part.stage != nullptr ? RunStage(part, calls, trace) : RunDynamic(part, calls, trace);
    for (size_t i = 0; i < calls.size(); ++i) {
      if (!calls[i].status.ok()) variables[i].clear();
      for (size_t output = 0; output < part.outputs.size() && calls[i].status.ok(); ++output) {
        if (part.outputs[output] == kOmitted) continue;
        variables[i][part.outputs[output]] = std::move(calls[i].data[output]);
      }
      calls[i].data.clear();
    }
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    if (calls[i].status.ok()) calls[i].data = ReadAll(routine.outputs, variables[i]);
  }
}

absl::StatusOr<Tensor> RoutineRunner::Allocate(TensorInfo info) {
  ABSL_RETURN_IF_ERROR(CheckShape(info.shape));
  const size_t bytes = info.bytes() + kBytesPerTensor;
  if (held_bytes_ + bytes > options_.max_arena_bytes) {
    return CheckWorkingMemory(held_bytes_ + bytes, options_.max_arena_bytes,
                              absl::StrCat("with a result of ", FormatInfo(info), " the request"));
  }
  const Tensor memory = Tensor::Allocate(info);
  held_bytes_ += bytes;
  const auto give_back = [this, bytes, memory](const void* /*data*/) { held_bytes_ -= bytes; };
  return Tensor::Share(std::move(info), std::shared_ptr<const void>(memory.data(), give_back));
}

void RoutineRunner::RunStage(const Routine::Part& part, std::span<RoutineCall> calls,
                             Trace* trace) {
  std::vector<std::vector<Tensor>> inputs(calls.size());
  StageBatch batch;
  for (size_t i = 0; i < calls.size(); ++i) {
    RoutineCall& call = calls[i];
    if (call.status.ok()) call.status = TakeTensors(call.data, part.label, inputs[i]);
    if (!call.status.ok()) continue;
    batch.Add(*part.stage, {i, inputs[i], call.stop, &call.status}, report_.planning);
  }
  // The stages of bodies run singly.
  if (depth_ == 0) batch.Report(report_);
  batch.Run(stages_, options_.max_arena_bytes - held_bytes_, trace,
            [&](size_t index, const std::shared_ptr<const Plan>& plan,
                StageRunner::OutputAt output_at) -> absl::Status {
              for (size_t i = 0; i < plan->output_infos.size(); ++i) {
                ABSL_ASSIGN_OR_RETURN(Tensor output, Allocate(plan->output_infos[i]));
                std::copy_n(output_at(i), output.bytes(), output.mutable_data());
                calls[index].data.emplace_back(std::move(output));
              }
              return absl::OkStatus();
            });
}

void RoutineRunner::RunDynamic(const Routine::Part& part, std::span<RoutineCall> calls,
                               Trace* trace) {
  const auto start = std::chrono::steady_clock::now();
  if (trace != nullptr) {
    trace->push_back({.op = std::string(part.op->name()),
                      .label = part.label,
                      .inputs = InfosOfTensors(calls.front().data)});
  }
  for (RoutineCall& call : calls) {
    if (!call.status.ok()) continue;
    Context context(*this, part, call.stop);
    absl::StatusOr<std::vector<Datum>> results =
        part.op->Run(std::exchange(call.data, {}), context);
    if (results.ok() && results->size() < part.outputs.size()) {
      results = Invalid("has ", part.outputs.size(), " outputs but makes ", results->size());
    }
    call.status = context.CheckStop();
    call.status.Update(WithContext(results.status(), part.label));
    if (call.status.ok()) call.data = *std::move(results);
  }
  if (trace != nullptr) {
    trace->back().outputs = InfosOfTensors(calls.front().data);
    trace->back().seconds = {
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
  }
}

}  // namespace octavo
