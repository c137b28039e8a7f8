#pragma once

#include <grpcpp/generic/callback_generic_service.h>

#include <memory>

namespace octavo {

// Answers a call that no service takes with UNIMPLEMENTED, and says what is missing.
std::unique_ptr<grpc::CallbackGenericService> NewUnknownMethodService();

}  // namespace octavo
