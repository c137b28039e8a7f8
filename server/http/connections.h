// A thread for each connection of one port. The HTTP library's own pool can leave a new connection
// waiting behind others that stay open.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace octavo {

class Connections {
 public:
  // A few more than `limit` are taken in, so that health checks get through and others learn why
  // they are refused.
  explicit Connections(size_t limit) : limit_(limit) {}

  // Waits while even those places are taken. False if the system has no thread to give.
  bool Start(std::function<void()> serve);
  void JoinAll();

  // Whether the calling thread's connection came past the limit.
  static bool PastLimit();

 private:
  bool HasPlace() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool AllEnded() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return running_.empty(); }

  const size_t limit_;
  absl::Mutex mutex_;
  std::list<std::thread> running_ ABSL_GUARDED_BY(mutex_);
  std::list<std::thread> finished_ ABSL_GUARDED_BY(mutex_);
  size_t within_limit_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Ends every TCP connection that this process has accepted on the port.
void CutConnections(int port);

}  // namespace octavo
