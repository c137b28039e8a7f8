#include "graph/plan/executor.h"

#include <algorithm>
#include <chrono>
#include <new>

#include "graph/plan/program.h"

namespace octavo {

void Executor::Run(const Plan& plan, std::span<Call> calls, std::span<double> step_seconds) {
  while (!calls.empty()) {
    const std::span<Call> batch = calls.first(std::min<size_t>(calls.size(), plan.max_requests));
    calls = calls.subspan(batch.size());
    try {
      RunBatch(plan, batch, step_seconds);
    } catch (const std::bad_alloc&) {
      for (Call& call : batch) call.status = absl::ResourceExhaustedError("out of memory");
    }
  }
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(const Program& program,
                                                  std::span<const Tensor> inputs) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan, program.PlanFor(inputs));
  Call call{inputs};
  Run(*plan, {&call, 1});
  ABSL_RETURN_IF_ERROR(call.status);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    outputs.push_back(Tensor::Copy(plan->output_infos[i], call.outputs[i].data()));
  }
  return outputs;
}

void Executor::RunBatch(const Plan& plan, std::span<Call> calls, std::span<double> step_seconds) {
  batch_size_ = calls.size();
  arena_.Reserve(plan.arena_bytes * batch_size_);
  scratch_.Reserve(plan.scratch_bytes);
  for (size_t request = 0; request < calls.size(); ++request) {
    calls[request].status = absl::OkStatus();
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      const Buffer& buffer = plan.inputs[i];
      if (buffer.kind != Buffer::Kind::kArena) continue;
      const Tensor& input = calls[request].inputs[i];
      if (input.type() == DataType::kBool) {
        // A client may send any byte for true, and a C++ bool may only hold 0 or 1.
        std::ranges::transform(input.values<std::byte>(), Locate(buffer, request),
                               [](std::byte value) { return std::byte{value != std::byte{0}}; });
      } else {
        std::copy_n(input.data(), buffer.bytes, Locate(buffer, request));
      }
    }
  }

  using Clock = std::chrono::steady_clock;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Clock::time_point start = step_seconds.empty() ? Clock::time_point() : Clock::now();
    RunStep(plan.steps[i], calls);
    if (!step_seconds.empty()) {
      step_seconds[i] += std::chrono::duration<double>(Clock::now() - start).count();
    }
  }

  for (size_t request = 0; request < calls.size(); ++request) {
    Call& call = calls[request];
    call.outputs.resize(call.status.ok() ? plan.outputs.size() : 0);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Buffer& buffer = plan.outputs[i];
      call.outputs[i].assign(reinterpret_cast<const char*>(Locate(buffer, request)), buffer.bytes);
    }
  }
}

void Executor::RunStep(const Step& step, std::span<Call> calls) {
  // After any failure the calls run one by one, which finds whose it is and skips that call's data.
  if (step.kernel.merging != nullptr && calls.size() > 1 &&
      std::ranges::all_of(calls, [](const Call& call) { return call.status.ok(); }) &&
      RunTogether(step, calls.size()).ok()) {
    return;
  }
  for (size_t request = 0; request < calls.size(); ++request) {
    if (!calls[request].status.ok()) continue;
    if (const absl::Status status = RunKernel(step, request); !status.ok()) {
      calls[request].status = WithContext(status, step.sources.empty() ? step.op : step.sources[0]);
    }
  }
}

RunArgs Executor::Bind(const Step& step, size_t request, void** pointers) {
  void** next = pointers;
  for (const Buffer& buffer : step.inputs) *next++ = Locate(buffer, request);
  for (const Buffer& buffer : step.outputs) *next++ = Locate(buffer, request);
  return {{pointers, step.inputs.size()},
          {pointers + step.inputs.size(), step.outputs.size()},
          scratch_.data(),
          &workspace_};
}

absl::Status Executor::RunKernel(const Step& step, size_t request) {
  pointers_.resize(step.inputs.size() + step.outputs.size());
  return step.kernel.run(Bind(step, request, pointers_.data()));
}

absl::Status Executor::RunTogether(const Step& step, size_t requests) {
  const size_t each = step.inputs.size() + step.outputs.size();
  pointers_.resize(each * requests);
  parts_.clear();
  for (size_t request = 0; request < requests; ++request) {
    parts_.push_back({step.kernel.merging.get(), Bind(step, request, &pointers_[request * each])});
  }
  return step.kernel.merging->RunTogether(parts_);
}

std::byte* Executor::Locate(const Buffer& buffer, size_t request) const {
  if (buffer.kind == Buffer::Kind::kArena) {
    return arena_.data() + buffer.offset * batch_size_ + request * buffer.bytes;
  }
  return const_cast<std::byte*>(buffer.constant.data());
}

}  // namespace octavo
