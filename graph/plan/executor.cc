#include "graph/plan/executor.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "graph/passes/specialize.h"
#include "graph/plan/program.h"
#include "graph/plan/routine.h"
#include "graph/plan/routine_runner.h"

namespace octavo {
namespace {

absl::Status CopyInputs(std::span<const Tensor> inputs, RoutineRunner& runner, RoutineCall& call) {
  for (const Tensor& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(Tensor copy, runner.Allocate(input.info()));
    CopyClean(input, copy.mutable_data());
    call.data.emplace_back(std::move(copy));
  }
  return absl::OkStatus();
}

absl::Status CopyOutputs(const Program& program, const std::vector<Datum>& results, Call& call) {
  std::vector<std::string> names;
  auto infos = std::make_shared<TensorInfos>();
  for (const Datum& result : results) {
    names.push_back(program.outputs()[names.size()].name);
    const auto* tensor = std::get_if<Tensor>(&result);
    if (tensor == nullptr) return Invalid("output '", names.back(), "' is not a tensor");
    infos->push_back(tensor->info());
  }
  ABSL_RETURN_IF_ERROR(CheckOutputSize(names, *infos, program.options().max_output_bytes));
  if (call.reply != nullptr) {
    ABSL_RETURN_IF_ERROR(call.reply->ChargeReply(*infos));
  }
  for (const Datum& result : results) {
    const auto& tensor = std::get<Tensor>(result);
    call.outputs.emplace_back(tensor.data<char>(), tensor.bytes());
  }
  call.infos = std::move(infos);
  return absl::OkStatus();
}

}  // namespace

BatchReport Executor::Run(const Program& program, std::span<Call> calls, Trace* trace) {
  const TallyScope tally(program.packed_bytes());
  BatchReport report;
  RunBatch(program, calls, report, trace);
  // The limit of memory is shared, so a call that met it may have done so through no fault of its
  // own.
  for (Call& call : calls) {
    if (calls.size() == 1 || !absl::IsResourceExhausted(call.status)) continue;
    BatchReport again;
    RunBatch(program, {&call, 1}, again, nullptr);
  }
  return report;
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(const Program& program,
                                                  std::span<const Tensor> inputs) {
  Call call{inputs};
  Run(program, {&call, 1});
  ABSL_RETURN_IF_ERROR(call.status);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    outputs.push_back(Tensor::Copy((*call.infos)[i], call.outputs[i].data()));
  }
  return outputs;
}

void Executor::RunBatch(const Program& program, std::span<Call> calls, BatchReport& report,
                        Trace* trace) try {
  for (Call& call : calls) {
    call.status = call.inputs_are_checked ? absl::OkStatus() : program.CheckInputs(call.inputs);
    call.outputs.clear();
  }
  if (program.routine().only_stage() != nullptr) {
    RunStage(program, calls, report, trace);
  } else {
    RunRoutine(program, calls, report, trace);
  }
} catch (const std::bad_alloc& failure) {
  Release();
  for (Call& call : calls) call.status = OutOfMemory(failure);
}

void Executor::RunStage(const Program& program, std::span<Call> calls, BatchReport& report,
                        Trace* trace) {
  const absl::Cleanup forget = [this] { batch_.Clear(); };
  for (size_t i = 0; i < calls.size(); ++i) {
    Call& call = calls[i];
    if (!call.status.ok()) continue;
    batch_.Add(*program.routine().only_stage(),
               {i, call.inputs, call.stop, &call.status, call.reply}, report.planning);
  }
  batch_.Report(report);
  batch_.Run(
      stages_, program.options().max_arena_bytes, trace,
      [&](size_t index, const std::shared_ptr<const Plan>& plan, StageRunner::OutputAt output_at) {
        Call& call = calls[index];
        call.infos = {plan, &plan->output_infos};
        for (const TensorInfo& info : plan->output_infos) {
          const std::byte* output = output_at(call.outputs.size());
          call.outputs.emplace_back(reinterpret_cast<const char*>(output), info.bytes());
        }
        return absl::OkStatus();
      });
}

void Executor::RunRoutine(const Program& program, std::span<Call> calls, BatchReport& report,
                          Trace* trace) {
  RoutineRunner runner(stages_, program.options(), report);
  std::vector<RoutineCall> running(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    running[i].stop = calls[i].stop;
    running[i].status =
        calls[i].status.ok() ? CopyInputs(calls[i].inputs, runner, running[i]) : calls[i].status;
  }
  runner.Run(program.routine(), running, trace);
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i].status = running[i].status.ok() ? CopyOutputs(program, running[i].data, calls[i])
                                             : running[i].status;
  }
}

}  // namespace octavo
