// One ModelStreamInfer call. Its requests run concurrently, and each gets one reply, in order.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <stop_token>

#include "server/inference/model_api.h"

namespace octavo {

// Messages are parsed here, because gRPC reports one that it cannot parse as the stream's end.
using InferStreamReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// After `shutdown` the stream answers what it has read, and ends as UNAVAILABLE. It deletes itself.
InferStreamReactor* NewInferStream(const ModelApi& api, grpc::CallbackServerContext& context,
                                   const std::stop_token& shutdown);

}  // namespace octavo
