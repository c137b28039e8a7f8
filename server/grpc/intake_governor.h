// Limits what gRPC takes in before any handler sees it, across all connections.
//
// Bytes are held to a share of the memory that is left. Calls are held to a number while gRPC's own
// threads are behind: refusing a small call costs about as much as answering it, so an excess has
// to wait with its clients, or else every call grows old in here. gRPC divides that number among
// all open connections, idle ones too, which is why it does not apply at other times.
#pragma once

#include <grpcpp/resource_quota.h>

#include <cstddef>
#include <stop_token>
#include <thread>

namespace octavo {

class IntakeGovernor {
 public:
  IntakeGovernor(size_t max_bytes, int max_calls);

  grpc::ResourceQuota& quota() { return quota_; }

 private:
  void Run(const std::stop_token& stop);
  void FitBytes();

  const size_t max_bytes_;
  const int max_calls_;
  grpc::ResourceQuota quota_;
  std::jthread thread_;
};

}  // namespace octavo
