// Takes a batch of requests through a routine. Its stages serve the whole batch, and its dynamic
// operators one request at a time. Lives for one batch.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/dynamic_op.h"
#include "graph/plan/batch_report.h"
#include "graph/plan/program_options.h"
#include "graph/plan/routine.h"
#include "graph/plan/stage_runner.h"
#include "graph/plan/trace.h"

namespace octavo {

struct RoutineCall {
  // The routine's inputs, and on success its outputs.
  std::vector<Datum> data;
  const Stop* stop = nullptr;
  absl::Status status;
};

class RoutineRunner {
 public:
  // Must outlive every tensor that it gives.
  RoutineRunner(StageRunner& stages, const ProgramOptions& options, BatchReport& report)
      : stages_(stages), options_(options), report_(report) {}

  void Run(const Routine& routine, std::span<RoutineCall> calls, Trace* trace = nullptr);

  // Counts against the limit of working memory until it is freed.
  absl::StatusOr<Tensor> Allocate(TensorInfo info);

 private:
  class Context;

  void RunStage(const Routine::Part& part, std::span<RoutineCall> calls, Trace* trace);
  void RunDynamic(const Routine::Part& part, std::span<RoutineCall> calls, Trace* trace);

  StageRunner& stages_;
  const ProgramOptions& options_;
  BatchReport& report_;
  size_t held_bytes_ = 0;
  // Of the bodies now running.
  int depth_ = 0;
};

}  // namespace octavo
