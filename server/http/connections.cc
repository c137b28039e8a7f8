#include "server/http/connections.h"

#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>

#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "server/transport/lingering_close.h"

namespace octavo {
namespace {

constexpr size_t kSpareConnections = 256;

thread_local bool past_limit = false;

void Join(std::list<std::thread>& threads) {
  for (std::thread& thread : threads) thread.join();
  threads.clear();
}

}  // namespace

bool Connections::Start(std::function<void()> serve) {
  const absl::MutexLock lock(mutex_, absl::Condition(this, &Connections::HasPlace));
  Join(finished_);
  const bool within = within_limit_ < limit_;
  const auto place = running_.emplace(running_.end());
  try {
    *place = std::thread([this, within, place, serve = std::move(serve)] {
      pthread_setname_np(pthread_self(), "octavo-http");
      past_limit = !within;
      serve();
      const absl::MutexLock ending(mutex_);
      if (within) --within_limit_;
      finished_.splice(finished_.end(), running_, place);
    });
  } catch (const std::system_error&) {
    running_.erase(place);
    return false;
  }
  if (within) ++within_limit_;
  return true;
}

void Connections::JoinAll() {
  const absl::MutexLock lock(mutex_, absl::Condition(this, &Connections::AllEnded));
  Join(finished_);
}

bool Connections::HasPlace() const { return running_.size() < limit_ + kSpareConnections; }

bool Connections::PastLimit() { return past_limit; }

// The HTTP library keeps its sockets to itself.
void CutConnections(int port) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    int descriptor = -1;
    // The port lies at the same place in an IPv4 address.
    sockaddr_in6 local{};
    socklen_t size = sizeof(local);
    if (absl::SimpleAtoi(entry->path().filename().string(), &descriptor) &&
        getsockname(descriptor, reinterpret_cast<sockaddr*>(&local), &size) == 0 &&
        (local.sin6_family == AF_INET || local.sin6_family == AF_INET6) &&
        ntohs(local.sin6_port) == port) {
      ShutDownNow(descriptor, SHUT_RDWR);
    }
  }
}

}  // namespace octavo
