// Lets the last replies on a connection reach the client after the server has closed it.
//
// gRPC and the HTTP library shut a socket down both ways as soon as their last bytes are in its
// buffer. If the client then writes anything, such as an HTTP/2 window update, the kernel resets
// the connection and drops those bytes. Neither library has a setting or a hook for this, so the
// program defines shutdown() itself, to stop only the sending and keep the socket a while.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

namespace octavo {

// Applies to every TCP connection of the process while it lives. It must outlive the servers.
class LingeringClose {
 public:
  // Past `limit` sockets, further ones close at once.
  explicit LingeringClose(size_t limit);
  // Waits for the sockets that linger, which takes at most kDrainGrace.
  ~LingeringClose();

  // Holds a duplicate of the socket if its client may still be receiving. Thread-safe.
  bool Keep(int descriptor);

 private:
  struct Socket {
    int descriptor;
    std::chrono::steady_clock::time_point deadline;
  };

  void Watch(const std::stop_token& stop);

  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable_any kept_;
  std::vector<Socket> sockets_;
  std::jthread watcher_;
};

// The system's own shutdown().
int ShutDownNow(int descriptor, int how);

}  // namespace octavo
