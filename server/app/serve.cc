#include "server/app/serve.h"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <iostream>
#include <thread>
#include <utility>

#include "kernels/errors.h"
#include "kernels/onednn/isa.h"
#include "server/app/server.h"

namespace octavo {
namespace {

absl::Status LoadAtStart(Repository& repository, const ServeOptions& options,
                         const std::stop_token& stop) {
  ABSL_RETURN_IF_ERROR(repository.Scan(stop));
  if (!options.strict && !options.models.IsOneFile()) return absl::OkStatus();
  for (const std::shared_ptr<const Model>& model : repository.Index()) {
    ABSL_RETURN_IF_ERROR(WithContext(model->CheckReady(),
                                     options.strict ? "--strict" : options.models.root.string()));
  }
  return absl::OkStatus();
}

void Poll(Repository& repository, Clock::duration interval, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  absl::Status previous;
  while (!sleep.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    const absl::Status status = repository.Scan(stop);
    if (std::exchange(previous, status) != status && !status.ok()) {
      Log(LogLevel::kError, "scan_failed", {{"reason", status.message()}});
    }
  }
}

// Returns when told to stop, or at once if the server cannot start.
absl::Status ManageModels(Server& server, const ServeOptions& options,
                          const std::stop_token& stop) {
  ABSL_RETURN_IF_ERROR(LoadAtStart(server.repository(), options, stop));
  if (stop.stop_requested()) return absl::OkStatus();
  server.AnnounceReady();
  Log(LogLevel::kInfo, "ready");
  std::cout << server.Banner() << std::flush;
  if (options.poll_interval > Clock::duration::zero()) {
    Poll(server.repository(), options.poll_interval, stop);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  // Every later thread inherits the mask, so these reach only the sigwait below.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  onednn::DetectIsa();
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Server> server, Server::Start(options));
  absl::Status status;
  std::atomic<bool> failed = false;
  std::jthread manager([&](const std::stop_token& stop) {
    status = ManageModels(*server, options, stop);
    failed = !status.ok();
    if (failed) kill(getpid(), SIGTERM);
  });

  int received = 0;
  sigwait(&signals, &received);
  server->AnnounceShutdown();
  manager.request_stop();
  if (!failed) {
    Log(LogLevel::kInfo, "shutting_down");
    // From here Ctrl-C ends the process at once. SIGTERM does not: supervisors may send it twice.
    sigdelset(&signals, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    if (received == SIGTERM) std::this_thread::sleep_for(options.drain_delay);
  }
  manager.join();
  server.reset();
  if (status.ok()) Log(LogLevel::kInfo, "stopped");
  return status;
}

}  // namespace octavo
