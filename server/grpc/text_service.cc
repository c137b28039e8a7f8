#include "server/grpc/text_service.h"

#include <functional>

#include "octavo/v1/text_service.grpc.pb.h"
#include "server/grpc/call.h"
#include "server/text/text_api.h"

namespace octavo {
namespace {

using RawTextService =
    v1::TextService::WithRawCallbackMethod_Embed<v1::TextService::WithRawCallbackMethod_Rerank<
        v1::TextService::WithRawCallbackMethod_Classify<v1::TextService::Service>>>;

class TextService final : public RawTextService {
 public:
  explicit TextService(const TextApi& api) : api_(api) {}

  grpc::ServerUnaryReactor* Embed(grpc::CallbackServerContext* context,
                                  const grpc::ByteBuffer* request,
                                  grpc::ByteBuffer* reply) override {
    return new UnaryCall<v1::EmbedRequest, v1::EmbedResponse>(
        *context, *request, *reply, std::bind_front(&TextApi::Embed, &api_));
  }

  grpc::ServerUnaryReactor* Rerank(grpc::CallbackServerContext* context,
                                   const grpc::ByteBuffer* request,
                                   grpc::ByteBuffer* reply) override {
    return new UnaryCall<v1::RerankRequest, v1::RerankResponse>(
        *context, *request, *reply, std::bind_front(&TextApi::Rerank, &api_));
  }

  grpc::ServerUnaryReactor* Classify(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* reply) override {
    return new UnaryCall<v1::ClassifyRequest, v1::ClassifyResponse>(
        *context, *request, *reply, std::bind_front(&TextApi::Classify, &api_));
  }

 private:
  const TextApi& api_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewTextService(const TextApi& api) {
  return std::make_unique<TextService>(api);
}

}  // namespace octavo
