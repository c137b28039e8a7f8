#include "server/grpc/operator_service.h"

#include "octavo/v1/operator_service.grpc.pb.h"
#include "server/grpc/call.h"
#include "server/operators/operator_api.h"

namespace octavo {
namespace {

class OperatorService final : public v1::OperatorService::CallbackService {
 public:
  OperatorService(WorkerPool& pool, Observers& observers, const OperatorLimits& limits,
                  const ProgramOptions& options)
      : api_(pool, observers, limits, options) {}

  grpc::ServerUnaryReactor* Run(grpc::CallbackServerContext* context, const v1::RunRequest* request,
                                v1::RunResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    api_.Run(NewJob(*context), *request, *response, Finisher(reactor));
    return reactor;
  }

  grpc::ServerUnaryReactor* Prepare(grpc::CallbackServerContext* context,
                                    const v1::PrepareRequest* request,
                                    v1::PrepareResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    api_.Prepare(NewJob(*context), *request, *response, Finisher(reactor));
    return reactor;
  }

 private:
  static OperatorApi::Done Finisher(grpc::ServerUnaryReactor* reactor) {
    return [reactor](const absl::Status& status) { reactor->Finish(ToGrpcStatus(status)); };
  }

  OperatorApi api_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewOperatorService(WorkerPool& pool, Observers& observers,
                                                  const OperatorLimits& limits,
                                                  const ProgramOptions& options) {
  return std::make_unique<OperatorService>(pool, observers, limits, options);
}

}  // namespace octavo
