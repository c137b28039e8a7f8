#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

namespace octavo {

class TextApi;

// octavo.v1.TextService. It must outlive its calls.
std::unique_ptr<grpc::Service> NewTextService(const TextApi& api);

}  // namespace octavo
