// Ties a gRPC call to a job of the worker pool. Messages are parsed and serialized here and not by
// gRPC, so that their memory is charged first, and freed as soon as it can be.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>
#include <grpcpp/support/status.h>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/message.h"
#include "server/core/job.h"

namespace octavo {

// A job that follows the call's deadline and cancellation, and is named by its headers.
std::unique_ptr<Job> NewJob(const grpc::CallbackServerContext& context, CallAccount& account);

// The least time that a new job was given since this was last asked, or else the largest duration.
Clock::duration TakeShortestTimeout();

// Empties `bytes`, whatever the outcome.
absl::Status ParseRequest(grpc::ByteBuffer& bytes, google::protobuf::Message& request,
                          CallAccount& account);
// Leaves the account charged for `bytes` alone, so the caller is to free both messages.
absl::Status SerializeReply(const google::protobuf::Message& response, grpc::ByteBuffer& bytes,
                            CallAccount& account);

// Shortens a message that clients would refuse as too much metadata.
grpc::Status ToGrpcStatus(const absl::Status& status);

// Serves a raw unary method, and deletes itself once the reply has been sent.
template <typename Request, typename Response>
class UnaryCall final : public grpc::ServerUnaryReactor {
 public:
  // `serve` takes a job, the request, the response, and a function to call once with the status.
  template <typename Serve>
  UnaryCall(grpc::CallbackServerContext& context, const grpc::ByteBuffer& bytes,
            grpc::ByteBuffer& reply, Serve serve) {
    // gRPC would keep its buffer until the call ends, and does not read it again.
    auto& received = const_cast<grpc::ByteBuffer&>(bytes);
    if (const absl::Status parsed = ParseRequest(received, *request_, account_); !parsed.ok()) {
      Finish(ToGrpcStatus(parsed));
      return;
    }
    serve(NewJob(context, account_), *request_, *response_,
          [this, &context, &reply](absl::Status status) {
            if (status.ok()) status = SerializeReply(*response_, reply, account_);
            arena_.reset();
            context.AddTrailingMetadata("server-timing", account_.ServerTiming());
            Finish(ToGrpcStatus(status));
          });
  }

  void OnDone() override { delete this; }

 private:
  CallAccount account_;
  // Holds the two messages of a small call without any allocation.
  alignas(std::max_align_t) std::array<char, 2048> first_block_;
  std::optional<google::protobuf::Arena> arena_{std::in_place, first_block_.data(),
                                                first_block_.size()};
  Request* const request_ = google::protobuf::Arena::Create<Request>(&*arena_);
  Response* const response_ = google::protobuf::Arena::Create<Response>(&*arena_);
};

}  // namespace octavo
