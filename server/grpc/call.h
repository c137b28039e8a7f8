// Ties a unary gRPC call to a job of the worker pool.
//
//   std::unique_ptr<Job> job = NewJob(*context);
//   grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
//   job->done = [reactor](absl::StatusOr<JobResult> result) {
//     reactor->Finish(ToGrpcStatus(result.status()));
//   };
//
// Finishing frees the request, so nothing may read it afterwards.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/status.h>

#include <memory>

#include "absl/status/status.h"
#include "server/core/job.h"

namespace octavo {

// A job that follows the call's deadline and cancellation, with its x-request-id header as the id.
std::unique_ptr<Job> NewJob(const grpc::CallbackServerContext& context);

// Shortens a message that clients would refuse as too much metadata.
grpc::Status ToGrpcStatus(const absl::Status& status);

}  // namespace octavo
