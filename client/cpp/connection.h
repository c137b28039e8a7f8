// Sends calls over one gRPC channel. Thread-safe.
#pragma once

#include <future>
#include <memory>
#include <string>
#include <utility>

#include "octavo/client.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace octavo::client {

class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Open(std::string_view address,
                                                          const ClientOptions& options);

  // The end of a call that starts now.
  absl::Time Deadline(std::optional<absl::Duration> timeout) const {
    return absl::Now() + timeout.value_or(timeout_);
  }

  // `method` is a path such as "/package.Service/Method". The request is not read after the return.
  template <typename Reply>
  void Start(const std::string& method, const google::protobuf::MessageLite& request,
             absl::Time deadline, Callback<Reply> done) const {
    auto reply = std::make_unique<Reply>();
    Reply& destination = *reply;
    Send(method, request, destination, deadline,
         [reply = std::move(reply), done = std::move(done)](absl::Status status) mutable {
           status.ok() ? done(std::move(*reply)) : done(std::move(status));
         });
  }

 private:
  void Send(const std::string& method, const google::protobuf::MessageLite& request,
            google::protobuf::MessageLite& reply, absl::Time deadline,
            absl::AnyInvocable<void(absl::Status)> done) const;

  std::shared_ptr<grpc::Channel> channel_;
  std::string authorization_;
  absl::Duration timeout_;
  bool retries_ = true;
};

// Gives `start` a Callback<T>, and blocks until it has been called.
template <typename T, typename Start>
absl::StatusOr<T> Await(Start start) {
  std::promise<absl::StatusOr<T>> promise;
  std::future<absl::StatusOr<T>> future = promise.get_future();
  start([promise = std::move(promise)](absl::StatusOr<T> result) mutable {
    promise.set_value(std::move(result));
  });
  return future.get();
}

}  // namespace octavo::client
