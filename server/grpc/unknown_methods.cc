#include "server/grpc/unknown_methods.h"

#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/grpc/call.h"
#include "server/inference/missing_features.h"

namespace octavo {
namespace {

absl::Status ExplainUnknownMethod(const std::string& method) {
  for (const MissingFeature& feature : MissingFeatures()) {
    const std::string prefix =
        absl::StrCat("/inference.GRPCInferenceService/", feature.method_prefix);
    if (!feature.method_prefix.empty() && method.starts_with(prefix)) return feature.refusal;
  }
  return Unsupported("there is no method ", ToValidUtf8(method),
                     "; models are served by inference.GRPCInferenceService");
}

class RefusedCall final : public grpc::ServerGenericBidiReactor {
 public:
  explicit RefusedCall(const absl::Status& status) { Finish(ToGrpcStatus(status)); }
  void OnDone() override { delete this; }
};

class UnknownMethodService final : public grpc::CallbackGenericService {
 public:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* call) override {
    return new RefusedCall(ExplainUnknownMethod(call->method()));
  }
};

}  // namespace

std::unique_ptr<grpc::CallbackGenericService> NewUnknownMethodService() {
  return std::make_unique<UnknownMethodService>();
}

}  // namespace octavo
