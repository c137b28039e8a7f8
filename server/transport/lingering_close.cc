#include "server/transport/lingering_close.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "server/transport/transport_limits.h"

namespace octavo {
namespace {

// A reset can also cost a client what it has received but not yet read.
constexpr auto kReadingTime = std::chrono::seconds(1);
constexpr auto kWatchInterval = std::chrono::milliseconds(10);

// All zeros unless it is a TCP socket.
tcp_info TcpInfo(int descriptor) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

bool IsDelivered(int descriptor) {
  int unacknowledged = 0;
  ioctl(descriptor, SIOCOUTQ, &unacknowledged);
  return unacknowledged == 0 &&
         std::chrono::milliseconds(TcpInfo(descriptor).tcpi_last_data_sent) >= kReadingTime;
}

// Drops what the client has sent, to see whether its close lies behind that.
bool ClientHasClosed(int descriptor) {
  std::array<char, 64 << 10> dropped;
  const ssize_t size = recv(descriptor, dropped.data(), dropped.size(), MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno != EAGAIN);
}

}  // namespace

LingeringClose::LingeringClose(size_t limit) : limit_(limit), watcher_([this] { Watch(); }) {}

LingeringClose::~LingeringClose() {
  const absl::MutexLock lock(mutex_);
  ending_ = true;
}

void LingeringClose::Keep(int descriptor) {
  if (TcpInfo(descriptor).tcpi_state != TCP_ESTABLISHED || IsDelivered(descriptor)) return;
  const absl::MutexLock lock(mutex_);
  const int duplicate = sockets_.size() < limit_ ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
  if (duplicate < 0) return;
  sockets_.push_back({duplicate, std::chrono::steady_clock::now() + kDrainGrace});
}

size_t LingeringClose::size() const {
  const absl::MutexLock lock(mutex_);
  return sockets_.size();
}

bool LingeringClose::CloseFinished() {
  const absl::MutexLock lock(mutex_, absl::Condition(this, &LingeringClose::NeedsWatcher));
  if (sockets_.empty()) return false;
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(sockets_, [now](const Socket& socket) {
    const bool finished = ClientHasClosed(socket.descriptor) || IsDelivered(socket.descriptor) ||
                          now >= socket.deadline;
    if (finished) close(socket.descriptor);
    return finished;
  });
  return true;
}

void LingeringClose::Watch() {
  pthread_setname_np(pthread_self(), "octavo-closer");
  while (CloseFinished()) std::this_thread::sleep_for(kWatchInterval);
}

}  // namespace octavo
