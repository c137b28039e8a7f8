#include "server/grpc/call.h"

#include <chrono>
#include <string>
#include <string_view>

namespace octavo {
namespace {

// Clients start to refuse metadata at 8 KiB, and the message travels percent-encoded.
constexpr size_t kMaxEncodedMessageBytes = 6000;

// A deadline further off is treated as none, which also keeps the clock arithmetic in range.
constexpr auto kLongestWait = std::chrono::hours(24 * 365);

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

}  // namespace

std::unique_ptr<Job> NewJob(const grpc::CallbackServerContext& context) {
  auto job = std::make_unique<Job>();
  const auto remaining = context.deadline() - std::chrono::system_clock::now();
  if (remaining < kLongestWait) job->deadline = job->caller_deadline = job->arrival + remaining;
  job->cancelled = [&context] { return context.IsCancelled(); };
  const auto id = context.client_metadata().find("x-request-id");
  if (id != context.client_metadata().end()) job->id.assign(id->second.data(), id->second.size());
  return job;
}

grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Shortened(status.message())};
}

}  // namespace octavo
