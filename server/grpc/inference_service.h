#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/api/model_api.h"

namespace octavo {

// inference.GRPCInferenceService.
std::unique_ptr<grpc::Service> NewInferenceService(ModelApi& api);

}  // namespace octavo
