// Lets the last replies on a connection reach the client after the server has closed it.
//
// If a socket is closed with bytes still in its buffer, and the client then writes anything, such
// as an HTTP/2 window update, the kernel resets the connection and drops those bytes.
#pragma once

#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace octavo {

// Thread-safe.
class LingeringClose {
 public:
  // Past `limit` sockets, further ones close at once.
  explicit LingeringClose(size_t limit);
  // Waits for the sockets that linger, which takes at most kDrainGrace.
  ~LingeringClose();

  // Holds a duplicate of the socket if its client may still be receiving.
  void Keep(int descriptor);
  size_t size() const;

 private:
  struct Socket {
    int descriptor;
    std::chrono::steady_clock::time_point deadline;
  };

  bool NeedsWatcher() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return ending_ || !sockets_.empty();
  }
  // Waits for a socket, then closes those that are done. False once none can come.
  bool CloseFinished();
  void Watch();

  const size_t limit_;
  mutable absl::Mutex mutex_;
  std::vector<Socket> sockets_ ABSL_GUARDED_BY(mutex_);
  bool ending_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread watcher_;
};

}  // namespace octavo
