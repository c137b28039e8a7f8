#include "server/grpc/operator_service.h"

#include <functional>

#include "octavo/v1/operator_service.grpc.pb.h"
#include "server/grpc/call.h"
#include "server/operators/operator_api.h"

namespace octavo {
namespace {

using RawOperatorService = v1::OperatorService::WithRawCallbackMethod_Run<
    v1::OperatorService::WithRawCallbackMethod_Prepare<v1::OperatorService::Service>>;

class OperatorService final : public RawOperatorService {
 public:
  OperatorService(WorkerPool& pool, Observers& observers, const OperatorLimits& limits,
                  const ProgramOptions& options)
      : api_(pool, observers, limits, options) {}

  grpc::ServerUnaryReactor* Run(grpc::CallbackServerContext* context,
                                const grpc::ByteBuffer* request, grpc::ByteBuffer* reply) override {
    return new UnaryCall<v1::RunRequest, v1::RunResponse>(
        *context, *request, *reply, std::bind_front(&OperatorApi::Run, &api_));
  }

  grpc::ServerUnaryReactor* Prepare(grpc::CallbackServerContext* context,
                                    const grpc::ByteBuffer* request,
                                    grpc::ByteBuffer* reply) override {
    return new UnaryCall<v1::PrepareRequest, v1::PrepareResponse>(
        *context, *request, *reply, std::bind_front(&OperatorApi::Prepare, &api_));
  }

 private:
  OperatorApi api_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewOperatorService(WorkerPool& pool, Observers& observers,
                                                  const OperatorLimits& limits,
                                                  const ProgramOptions& options) {
  return std::make_unique<OperatorService>(pool, observers, limits, options);
}

}  // namespace octavo
