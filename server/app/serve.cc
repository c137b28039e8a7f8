#include "server/app/serve.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <future>
#include <iostream>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "kernels/errors.h"
#include "kernels/onednn/isa.h"
#include "server/app/fit_to_machine.h"
#include "server/app/server.h"
#include "server/core/log_writer.h"

namespace octavo {
namespace {

constexpr timespec kSecurityPollInterval = {.tv_sec = 1};
// After the last answer, how long a scan still gets to end by itself.
constexpr auto kLoadGrace = std::chrono::milliseconds(500);

// Loads the models, and then follows the repository, on a thread of its own.
class ModelManager {
 public:
  ModelManager(Server& server, const ServeOptions& options)
      : server_(server), options_(options), ended_(std::async(std::launch::async, [this] {
          absl::Status status = Run();
          failed_ = !status.ok();
          if (failed_) kill(getpid(), SIGTERM);
          return status;
        })) {}

  void Rescan() {
    const absl::MutexLock lock(mutex_);
    woken_ = true;
  }
  void Stop() {
    stop_.request_stop();
    Rescan();
  }

  // Whether the server could not start.
  bool failed() const { return failed_; }
  std::future<absl::Status>& ended() { return ended_; }

 private:
  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(LoadAtStart());
    if (stop_.stop_requested()) return absl::OkStatus();
    server_.AnnounceReady();
    Log(LogLevel::kInfo, "ready");
    std::cout << server_.Banner() << std::flush;
    for (absl::Status previous; Sleep();) {
      const absl::Status status = server_.repository().Scan(stop_.get_token());
      if (std::exchange(previous, status) != status && !status.ok()) {
        Log(LogLevel::kError, "scan_failed", {{"reason", status.message()}});
      }
    }
    return absl::OkStatus();
  }

  absl::Status LoadAtStart() {
    Repository& repository = server_.repository();
    ABSL_RETURN_IF_ERROR(repository.Scan(stop_.get_token()));
    const FolderOptions& models = options_.models;
    const bool is_text = models.names_model && models.TextFolder();
    if (!options_.strict && !models.IsOneFile() && !is_text) return absl::OkStatus();
    for (const std::shared_ptr<const Model>& model : repository.Index()) {
      absl::Status status = model->CheckReady();
      if (status.ok() && is_text && absl::IsInvalidArgument(model->signature->text.status())) {
        status = model->signature->text.status();
      }
      ABSL_RETURN_IF_ERROR(
          WithContext(status, options_.strict ? "--strict" : models.root.string()));
    }
    return absl::OkStatus();
  }

  // False once stopped.
  bool Sleep() {
    const bool polls = options_.poll_interval > Clock::duration::zero();
    const absl::MutexLock lock(mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&woken_), polls
                                                          ? absl::FromChrono(options_.poll_interval)
                                                          : absl::InfiniteDuration());
    woken_ = false;
    return !stop_.stop_requested();
  }

  Server& server_;
  const ServeOptions& options_;
  std::stop_source stop_;
  std::atomic<bool> failed_ = false;
  absl::Mutex mutex_;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  std::future<absl::Status> ended_;
};

// Returns the signal that is to end the server.
int FollowSignals(const sigset_t& signals, Server& server, ModelManager& manager) {
  while (true) {
    const int received = sigtimedwait(&signals, nullptr, &kSecurityPollInterval);
    if (received == SIGTERM || received == SIGINT) return received;
    if (received == SIGHUP) {
      server.security().Reload();
      manager.Rescan();
    } else {
      server.security().Poll();
    }
  }
}

}  // namespace

absl::Status Serve(ServeOptions options) {
  // Every later thread inherits the mask, so these reach only FollowSignals.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  onednn::DetectIsa();
  FitToMachine(options);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Server> server, Server::Start(options));
  ModelManager manager(*server, options);
  const int received = FollowSignals(signals, *server, manager);
  server->AnnounceShutdown();
  manager.Stop();
  if (!manager.failed()) {
    Log(LogLevel::kInfo, "shutting_down");
    // From here Ctrl-C ends the process at once. SIGTERM does not: supervisors may send it twice.
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    if (received == SIGTERM) std::this_thread::sleep_for(options.drain_delay);
  }
  server->Drain();
  if (!manager.failed()) Log(LogLevel::kInfo, "stopped");
  FlushLog();
  // A load cannot be interrupted, and nobody needs its result.
  if (!manager.failed() && (manager.ended().wait_for(kLoadGrace) == std::future_status::timeout ||
                            server->repository().is_loading())) {
    std::_Exit(EXIT_SUCCESS);
  }
  return manager.ended().get();
}

}  // namespace octavo
