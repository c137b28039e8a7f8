#include "server/grpc/inference_service.h"

#include <functional>

#include "inference/inference.grpc.pb.h"
#include "server/grpc/call.h"
#include "server/grpc/infer_stream.h"

namespace octavo {
namespace {

using Generated = inference::GRPCInferenceService;
using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// Loading and unloading block, so they alone stay on gRPC's synchronous threads.
// clang-format off
using CallbackService =
    Generated::WithCallbackMethod_ServerLive<
    Generated::WithCallbackMethod_ServerReady<
    Generated::WithCallbackMethod_ModelReady<
    Generated::WithCallbackMethod_ServerMetadata<
    Generated::WithCallbackMethod_ModelMetadata<
    Generated::WithRawCallbackMethod_ModelInfer<
    Generated::WithRawCallbackMethod_ModelStreamInfer<
    Generated::WithCallbackMethod_ModelConfig<
    Generated::WithCallbackMethod_ModelStatistics<
    Generated::WithCallbackMethod_RepositoryIndex<Generated::Service>>>>>>>>>>;
// clang-format on

Reactor* Answer(Context* context, const absl::Status& status = absl::OkStatus()) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpcStatus(status));
  return reactor;
}

class InferenceService final : public CallbackService {
 public:
  InferenceService(ModelApi& api, std::stop_token shutdown)
      : api_(api), shutdown_(std::move(shutdown)) {}

  Reactor* ServerLive(Context* context, const inference::ServerLiveRequest*,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Answer(context);
  }

  Reactor* ServerReady(Context* context, const inference::ServerReadyRequest*,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(api_.ready());
    return Answer(context);
  }

  Reactor* ModelReady(Context* context, const inference::ModelReadyRequest* request,
                      inference::ModelReadyResponse* response) override {
    response->set_ready(api_.ModelReady(*request));
    return Answer(context);
  }

  Reactor* ServerMetadata(Context* context, const inference::ServerMetadataRequest*,
                          inference::ServerMetadataResponse* response) override {
    ModelApi::ServerMetadata(*response);
    return Answer(context);
  }

  Reactor* ModelMetadata(Context* context, const inference::ModelMetadataRequest* request,
                         inference::ModelMetadataResponse* response) override {
    return Answer(context, api_.ModelMetadata(*request, *response));
  }

  Reactor* ModelInfer(Context* context, const grpc::ByteBuffer* request,
                      grpc::ByteBuffer* reply) override {
    return new UnaryCall<inference::ModelInferRequest, inference::ModelInferResponse>(
        *context, *request, *reply, std::bind_front(&ModelApi::Infer, &api_));
  }

  InferStreamReactor* ModelStreamInfer(Context* context) override {
    return NewInferStream(api_, *context, shutdown_);
  }

  Reactor* ModelConfig(Context* context, const inference::ModelConfigRequest* request,
                       inference::ModelConfigResponse* response) override {
    return Answer(context, api_.Config(*request, *response));
  }

  Reactor* ModelStatistics(Context* context, const inference::ModelStatisticsRequest* request,
                           inference::ModelStatisticsResponse* response) override {
    return Answer(context, api_.Statistics(*request, *response));
  }

  Reactor* RepositoryIndex(Context* context, const inference::RepositoryIndexRequest* request,
                           inference::RepositoryIndexResponse* response) override {
    return Answer(context, api_.Index(*request, *response));
  }

  grpc::Status RepositoryModelLoad(grpc::ServerContext*,
                                   const inference::RepositoryModelLoadRequest* request,
                                   inference::RepositoryModelLoadResponse*) override {
    return ToGrpcStatus(api_.Load(*request));
  }

  grpc::Status RepositoryModelUnload(grpc::ServerContext*,
                                     const inference::RepositoryModelUnloadRequest* request,
                                     inference::RepositoryModelUnloadResponse*) override {
    return ToGrpcStatus(api_.Unload(*request));
  }

 private:
  ModelApi& api_;
  const std::stop_token shutdown_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewInferenceService(ModelApi& api, std::stop_token shutdown) {
  return std::make_unique<InferenceService>(api, std::move(shutdown));
}

}  // namespace octavo
