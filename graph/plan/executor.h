// Runs batches of requests, of any shapes. An executor owns working memory that grows to its
// largest batch, within the program's limit, and belongs to one thread.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/plan/batch_report.h"
#include "graph/plan/reply_room.h"
#include "graph/plan/stage_batch.h"
#include "graph/plan/stage_runner.h"
#include "graph/plan/trace.h"

namespace octavo {

class Program;

// One request of a batch.
struct Call {
  // Their bytes need no alignment.
  std::span<const Tensor> inputs;
  const Stop* stop = nullptr;
  ReplyRoom* reply = nullptr;
  // Whether they have passed Program::CheckInputs already.
  bool inputs_are_checked = false;

  absl::Status status;
  // On success, the type and shape of each output, and its bytes, ready to move into a reply.
  std::shared_ptr<const TensorInfos> infos;
  std::vector<std::string> outputs;
};

class Executor {
 public:
  // Each call gets the bytes and status that it would get alone. A trace follows the first.
  BatchReport Run(const Program& program, std::span<Call> calls, Trace* trace = nullptr);

  absl::StatusOr<std::vector<Tensor>> Run(const Program& program, std::span<const Tensor> inputs);

  // The working memory that it holds, and ways to free it.
  size_t bytes() const { return stages_.bytes(); }
  void Release() { stages_.Release(); }
  void ReleaseUnneeded() { stages_.ReleaseUnneeded(); }

 private:
  void RunBatch(const Program& program, std::span<Call> calls, BatchReport& report, Trace* trace);
  void RunStage(const Program& program, std::span<Call> calls, BatchReport& report, Trace* trace);
  void RunRoutine(const Program& program, std::span<Call> calls, BatchReport& report, Trace* trace);

  StageRunner stages_;
  // A member only so that its memory is reused.
  StageBatch batch_;
};

}  // namespace octavo
