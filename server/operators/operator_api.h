// The operator API apart from its transport: it turns requests into jobs of the worker pool.
// Thread-safe, and no method blocks.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "graph/plan/program_options.h"
#include "octavo/v1/operator_service.pb.h"
#include "server/core/observer.h"
#include "server/core/worker_pool.h"
#include "server/operators/operator_limits.h"
#include "server/operators/program_cache.h"

namespace octavo {

// It must outlive the jobs that it submits.
class OperatorApi {
 public:
  // Called exactly once. The request and the response must live until then.
  using Done = absl::AnyInvocable<void(const absl::Status&)>;

  OperatorApi(WorkerPool& pool, Observers& observers, const OperatorLimits& limits,
              const ProgramOptions& options);

  // `job` brings the call's deadline and cancellation.
  void Run(std::unique_ptr<Job> job, const v1::RunRequest& request, v1::RunResponse& response,
           Done done);
  void Prepare(std::unique_ptr<Job> job, const v1::PrepareRequest& request,
               v1::PrepareResponse& response, Done done);

 private:
  // These three hash and lower, and so run on a worker.
  absl::Status BindOperation(const v1::RunRequest& request, Job& job);
  absl::Status BindProgram(const v1::RunRequest& request, Job& job);
  absl::StatusOr<std::string> Keep(const v1::Program& program);

  absl::Status BindHandle(const v1::RunRequest& request, Job& job);
  absl::StatusOr<CachedProgram> Load(const v1::Program& program) const;

  WorkerPool& pool_;
  Observers& observers_;
  const OperatorLimits limits_;
  const ProgramOptions options_;
  ProgramCache prepared_;
  // Kept apart, so that a stream of single operations cannot evict prepared programs.
  ProgramCache inline_;
};

}  // namespace octavo
