#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "graph/plan/program_options.h"
#include "server/core/observer.h"
#include "server/core/worker_pool.h"
#include "server/operators/operator_limits.h"

namespace octavo {

// octavo.v1.OperatorService. It holds the prepared programs, and must outlive its calls.
std::unique_ptr<grpc::Service> NewOperatorService(WorkerPool& pool, Observers& observers,
                                                  const OperatorLimits& limits,
                                                  const ProgramOptions& options);

}  // namespace octavo
