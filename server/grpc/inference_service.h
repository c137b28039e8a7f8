#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <stop_token>

#include "server/inference/model_api.h"

namespace octavo {

// inference.GRPCInferenceService. Its streams wind down after `shutdown`.
std::unique_ptr<grpc::Service> NewInferenceService(ModelApi& api, std::stop_token shutdown);

}  // namespace octavo
