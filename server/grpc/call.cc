#include "server/grpc/call.h"

#include <grpcpp/impl/proto_utils.h>

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/grpc/parsed_size.h"

namespace octavo {
namespace {

// Clients start to refuse metadata at 8 KiB, and the message travels percent-encoded.
constexpr size_t kMaxEncodedMessageBytes = 6000;

// A deadline further off is treated as none, which also keeps the clock arithmetic in range.
constexpr auto kLongestWait = std::chrono::hours(24 * 365);

constinit std::atomic<Clock::duration> shortest_timeout = Clock::duration::max();

std::string Shortened(std::string_view message) {
  size_t encoded_bytes = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const auto byte = static_cast<unsigned char>(message[i]);
    encoded_bytes += byte < ' ' || byte > '~' || byte == '%' ? 3 : 1;
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (encoded_bytes > kMaxEncodedMessageBytes + (continues_character ? 9 : 0)) {
      return std::string(message.substr(0, i)) + "...";
    }
  }
  return std::string(message);
}

std::string_view HeaderOf(const grpc::CallbackServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

}  // namespace

std::unique_ptr<Job> NewJob(const grpc::CallbackServerContext& context, CallAccount& account) {
  auto job = std::make_unique<Job>();
  job->account = &account;
  const auto remaining = context.deadline() - std::chrono::system_clock::now();
  if (remaining < kLongestWait) {
    job->deadline = job->caller_deadline = job->arrival + remaining;
    if (remaining < shortest_timeout.load()) shortest_timeout = remaining;
  }
  job->cancelled = [&context] { return context.IsCancelled(); };
  job->id = HeaderOf(context, "x-request-id");
  job->trace_id = TraceIdOf(HeaderOf(context, "traceparent"));
  return job;
}

Clock::duration TakeShortestTimeout() { return shortest_timeout.exchange(Clock::duration::max()); }

absl::Status ParseRequest(grpc::ByteBuffer& bytes, google::protobuf::Message& request,
                          CallAccount& account) try {
  const absl::Cleanup release = [&] { bytes.Clear(); };
  ABSL_RETURN_IF_ERROR(account.request.GrowTo(ParsedSize(bytes, *request.GetDescriptor())));
  if (grpc::SerializationTraits<google::protobuf::Message>::Deserialize(&bytes, &request).ok()) {
    return absl::OkStatus();
  }
  request.Clear();
  return absl::InternalError(
      absl::StrCat("the message is not a ", request.GetDescriptor()->name()));
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

absl::Status SerializeReply(const google::protobuf::Message& response, grpc::ByteBuffer& bytes,
                            CallAccount& account) {
  bool owned = false;
  const grpc::Status status =
      grpc::SerializationTraits<google::protobuf::Message>::Serialize(response, &bytes, &owned);
  account.request.ShrinkTo(0);
  account.reply.ShrinkTo(bytes.Length());
  return status.ok() ? absl::OkStatus() : absl::InternalError("the reply cannot be serialized");
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Shortened(status.message())};
}

}  // namespace octavo
