// The parts of a running server, wired together.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/app/banner.h"
#include "server/app/serve_options.h"
#include "server/http/http_server.h"
#include "server/metrics/metrics.h"
#include "server/text/text_api.h"
#include "server/transport/lingering_close.h"

namespace octavo {

class Server {
 public:
  // Listens on all three ports, and is live but not ready. No model is loaded yet.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServeOptions& options);

  // Refuses new calls, answers every accepted one, and closes the ports.
  void Drain();

  Repository& repository() { return repository_; }
  SecuritySource& security() { return security_; }

  // For health checks. AnnounceReady does nothing after AnnounceShutdown. Both are thread-safe.
  void AnnounceReady();
  void AnnounceShutdown();

  // What is served and where, for a person at a terminal.
  std::string Banner() const;

 private:
  Server(const ServeOptions& options, Security security);
  absl::Status Listen();
  std::vector<GrpcService> NewGrpcServices();
  std::vector<HttpRoute> NewHttpRoutes();
  HttpReply Scrape();
  void SetReady(bool ready) ABSL_EXCLUSIVE_LOCKS_REQUIRED(readiness_mutex_);

  const ServeOptions options_;
  SecuritySource security_;
  const SecuritySource no_security_;
  Metrics metrics_;
  Repository repository_;
  WorkerPool pool_;
  TextRunner text_runner_;
  ModelApi model_api_;
  TextApi text_api_;
  // Tells streams to take no more requests.
  std::stop_source draining_;
  std::optional<LingeringClose> lingering_close_;
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<HttpServer> metrics_http_;
  std::unique_ptr<GrpcServer> grpc_;
  Ports addresses_;

  absl::Mutex readiness_mutex_;
  bool shutting_down_ ABSL_GUARDED_BY(readiness_mutex_) = false;
};

}  // namespace octavo
