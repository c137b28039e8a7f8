#include "server/core/log_writer.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace octavo {
namespace {

constexpr size_t kMaxWaitingLogBytes = size_t{1} << 20;

std::atomic<uint64_t> dropped_lines = 0;

// Not through stdio, whose lock would then keep the process from exiting.
void WriteToStandardError(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written < 0 && errno != EAGAIN && errno != EINTR) return;
    pollfd room{.fd = STDERR_FILENO, .events = POLLOUT};
    written < 0 ? static_cast<void>(poll(&room, 1, -1)) : text.remove_prefix(written);
  }
}

class LogWriter {
 public:
  // Never destroyed, since its thread may be stuck.
  static LogWriter& Get() {
    static auto* const writer = new LogWriter;
    return *writer;
  }

  void Add(std::string_view line, absl::Duration patience) {
    const absl::MutexLock lock(mutex_);
    if (!waiting_.empty() && waiting_.size() + line.size() > kMaxWaitingLogBytes) {
      ++dropped_lines;
      return;
    }
    waiting_ += line;
    if (patience > absl::ZeroDuration() && absl::Now() - patience < writing_since_) {
      mutex_.AwaitWithTimeout(absl::Condition(this, &LogWriter::IsIdle), patience);
    }
  }

  void Flush(absl::Duration patience) {
    const absl::MutexLock lock(mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(this, &LogWriter::IsIdle), patience);
  }

 private:
  LogWriter() {
    // The thread must take none of the signals that the server waits for.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { Run(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void Run() {
    pthread_setname_np(pthread_self(), "octavo-log");
    for (std::string text;; text.clear()) {
      {
        const absl::MutexLock lock(mutex_);
        writing_since_ = absl::InfiniteFuture();
        mutex_.Await(absl::Condition(this, &LogWriter::HasLines));
        writing_since_ = absl::Now();
        text.swap(waiting_);
      }
      WriteToStandardError(text);
    }
  }

  bool HasLines() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !waiting_.empty(); }
  bool IsIdle() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return waiting_.empty() && writing_since_ == absl::InfiniteFuture();
  }

  absl::Mutex mutex_;
  std::string waiting_ ABSL_GUARDED_BY(mutex_);
  absl::Time writing_since_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();
};

}  // namespace

void WriteLogLine(std::string_view line, absl::Duration patience) {
  LogWriter::Get().Add(line, patience);
}

void FlushLog(absl::Duration patience) { LogWriter::Get().Flush(patience); }

uint64_t DroppedLogLines() { return dropped_lines; }

}  // namespace octavo
