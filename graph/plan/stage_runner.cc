#include "graph/plan/stage_runner.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "graph/passes/specialize.h"
#include "graph/plan/shape_class.h"
#include "kernels/stop.h"

namespace octavo {
namespace {

constexpr size_t kMostSpareBytes = size_t{8} << 20;

// Adds the time of its scope to a step, if the call asks for that.
class StepTimer {
 public:
  StepTimer(const StageCall& call, size_t step)
      : seconds_(call.step_seconds == nullptr ? nullptr : call.step_seconds + step) {
    if (seconds_ != nullptr) start_ = std::chrono::steady_clock::now();
  }
  ~StepTimer() {
    if (seconds_ == nullptr) return;
    *seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  double* seconds_;
  std::chrono::steady_clock::time_point start_;
};

bool CanReadInPlace(const Tensor& input) {
  return input.type() != DataType::kBool &&
         reinterpret_cast<uintptr_t>(input.data()) % ElementSize(input.type()) == 0;
}

// A kernel that was stopped may have left its outputs unwritten, so this follows each one.
void NoticeStop(StageCall& call) {
  if (call.stop == nullptr) return;
  if (absl::Status stopped = call.stop->Check(); !stopped.ok()) call.status = std::move(stopped);
}

}  // namespace

void StageRunner::Run(std::span<StageCall> calls, size_t memory_limit, Collect collect) {
  for (size_t first = 0, end = 0; first < calls.size(); first = end) {
    size_t arena_bytes = 0;
    scratch_bytes_ = 0;
    for (; end < calls.size(); ++end) {
      const Plan& plan = *calls[end].plan;
      const size_t scratch = std::max<size_t>(
          scratch_bytes_, RoundUp(static_cast<int64_t>(plan.scratch_bytes), kAlignment));
      const size_t arena = arena_bytes + plan.arena_bytes;
      if ((end > first && arena + scratch > memory_limit) ||
          (end > first + 1 && arena > plan.useful_batch_bytes)) {
        break;
      }
      arena_bytes = arena;
      scratch_bytes_ = scratch;
    }
    const size_t bytes = arena_bytes + scratch_bytes_;
    if (end == first + 1) {
      const Plan& plan = *calls[first].plan;
      calls[first].status =
          CheckWorkingMemory(plan.arena_bytes + plan.scratch_bytes, memory_limit, "the request");
      if (!calls[first].status.ok()) continue;
    }
    most_needed_bytes_ = std::max(most_needed_bytes_, bytes);
    workspace_.set_limit(memory_limit - std::min(bytes, memory_limit));
    // A decoder's past grows with each request, and each new arena has to be faulted in.
    if (bytes > arena_.size() || arena_.data() == nullptr) {
      arena_.Reserve(bytes + std::min({bytes / 4, kMostSpareBytes,
                                       (memory_limit - std::min(bytes, memory_limit)) / 8}));
    }
    Start(calls.subspan(first, end - first));
    RunSteps();
    for (const Cursor& cursor : cursors_) {
      StageCall& call = *cursor.call;
      if (!call.status.ok()) continue;
      call.status = collect(&call - calls.data(), [&](size_t output) -> const std::byte* {
        return addresses_[cursor.first_address + call.plan->outputs[output].buffer];
      });
    }
    if (this->bytes() > memory_limit) Release();
  }
}

void StageRunner::Release() {
  arena_ = AlignedBuffer();
  workspace_.Release();
}

void StageRunner::ReleaseUnneeded() {
  if (IsOversized(arena_, std::exchange(most_needed_bytes_, 0))) arena_ = AlignedBuffer();
  workspace_.ReleaseUnneeded();
}

void StageRunner::Start(std::span<StageCall> calls) {
  cursors_.clear();
  addresses_.clear();
  std::byte* arena = arena_.data() + scratch_bytes_;
  for (StageCall& call : calls) {
    const Plan& plan = *call.plan;
    const size_t first = addresses_.size();
    cursors_.push_back({.call = &call, .first_address = first, .merges_left = plan.merging_steps});
    for (const Buffer& buffer : plan.buffers) {
      addresses_.push_back(buffer.known != nullptr ? const_cast<std::byte*>(buffer.known)
                                                   : arena + buffer.offset);
    }
    arena += plan.arena_bytes;
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      const Tensor& input = call.inputs[i];
      const int buffer = plan.inputs[i].buffer;
      if (plan.buffers[buffer].known != nullptr || input.count() == 0) continue;
      if (CanReadInPlace(input)) {
        addresses_[first + buffer] = const_cast<std::byte*>(input.data());
      } else {
        CopyClean(input, addresses_[first + buffer]);
      }
    }
  }
}

void StageRunner::RunSteps() {
  while (true) {
    // Plans of different classes may differ in their products, so those furthest behind go first.
    const Cursor* leader = nullptr;
    for (Cursor& cursor : cursors_) {
      RunUntilMerge(cursor);
      if (!cursor.is_done() && (leader == nullptr || cursor.merges_left > leader->merges_left)) {
        leader = &cursor;
      }
    }
    if (leader == nullptr) return;
    const void* const key = leader->current().kernel.merging->key();
    merging_.clear();
    for (Cursor& cursor : cursors_) {
      if (cursor.is_done() || cursor.current().kernel.merging->key() != key) continue;
      --cursor.merges_left;
      merging_.push_back(&cursor);
    }
    RunTogether(merging_);
  }
}

void StageRunner::RunUntilMerge(Cursor& cursor) {
  while (!cursor.is_done() &&
         (cursors_.size() == 1 || cursor.current().kernel.merging == nullptr)) {
    RunAlone(cursor);
  }
}

void StageRunner::RunAlone(Cursor& cursor) {
  const Step& step = cursor.current();
  pointers_.resize(step.form->inputs.size() + step.form->outputs.size());
  const StepTimer timer(*cursor.call, cursor.step);
  if (const absl::Status status = step.kernel.run(Arguments(cursor, pointers_.data()));
      !status.ok()) {
    cursor.call->status = WithContext(status, step.form->label());
  }
  NoticeStop(*cursor.call);
  ++cursor.step;
}

void StageRunner::RunTogether(std::span<Cursor* const> cursors) {
  const auto count_pointers = [](const Cursor* cursor) {
    return cursor->current().form->inputs.size() + cursor->current().form->outputs.size();
  };
  size_t pointers = 0;
  for (const Cursor* cursor : cursors) pointers += count_pointers(cursor);
  pointers_.resize(pointers);
  parts_.clear();
  void** next = pointers_.data();
  for (const Cursor* cursor : cursors) {
    parts_.push_back({cursor->current().kernel.merging.get(), Arguments(*cursor, next)});
    next += count_pointers(cursor);
  }
  bool succeeded = false;
  if (cursors.size() > 1) {
    const StepTimer timer(*cursors.front()->call, cursors.front()->step);
    succeeded = parts_.front().kernel->RunTogether(parts_).ok();
  }
  for (Cursor* cursor : cursors) {
    NoticeStop(*cursor->call);
    if (succeeded || !cursor->call->status.ok()) {
      ++cursor->step;
    } else {
      // One by one, a failure goes to the request that caused it.
      RunAlone(*cursor);
    }
  }
}

RunArgs StageRunner::Arguments(const Cursor& cursor, void** pointers) {
  const StepForm& form = *cursor.current().form;
  std::byte* const* addresses = addresses_.data() + cursor.first_address;
  void** next = pointers;
  for (const Slot& slot : form.inputs)
    *next++ = slot.buffer == Slot::kNone ? nullptr : addresses[slot.buffer];
  for (const Slot& slot : form.outputs) *next++ = addresses[slot.buffer];
  return {.inputs = {pointers, form.inputs.size()},
          .outputs = {pointers + form.inputs.size(), form.outputs.size()},
          .scratch = arena_.data(),
          .workspace = &workspace_,
          .stop = cursor.call->stop};
}

}  // namespace octavo
