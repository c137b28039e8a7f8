#include "server/app/server.h"

#include <algorithm>
#include <utility>

#include "kernels/errors.h"
#include "server/core/machine.h"
#include "server/embedded/embedded_store.h"
#include "server/grpc/call_gate.h"
#include "server/grpc/inference_service.h"
#include "server/grpc/operator_service.h"
#include "server/grpc/text_service.h"
#include "server/http/rest_routes.h"
#include "server/http/text_routes.h"
#include "server/store/folder_store.h"

namespace octavo {
namespace {

// A little more than one model can have waiting and running, so that its excess is refused at once.
int MaxCallsInFlight(const SchedulingOptions& options) {
  const size_t waiting =
      std::max(options.max_queued_requests, SchedulingOptions().max_queued_requests);
  const size_t calls = waiting + waiting / 8 + options.workers * options.max_batch_size;
  return static_cast<int>(std::min<size_t>(calls, 1 << 30));
}

std::unique_ptr<ModelStore> NewStore(const ServeOptions& options) {
  if (options.models.root.empty()) return NewEmbeddedStore();
  FolderOptions folder = options.models;
  folder.quiet_time = std::min(folder.quiet_time, options.poll_interval);
  return NewFolderStore(std::move(folder));
}

template <typename Listener>
absl::Status Keep(absl::StatusOr<std::unique_ptr<Listener>> started, std::string_view port_name,
                  std::unique_ptr<Listener>& member) {
  if (!started.ok()) return WithContext(started.status(), port_name);
  member = *std::move(started);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServeOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Security security, Security::Read(options.security));
  std::unique_ptr<Server> server(new Server(options, std::move(security)));
  ABSL_RETURN_IF_ERROR(server->Listen());
  return server;
}

Server::Server(const ServeOptions& options, Security security)
    : options_(options),
      security_(options.security, std::move(security)),
      repository_(NewStore(options), options.load, metrics_),
      pool_(options.scheduling, options.load.kernel_threads),
      text_runner_(pool_, options.scheduling),
      model_api_(repository_, pool_, text_runner_, metrics_, options.model_api),
      text_api_(repository_, text_runner_, metrics_),
      lingering_close_(options.max_closing_connections) {}

void Server::Drain() {
  draining_.request_stop();
  const auto idle = [this] { return pool_.idle(); };
  http_->RefuseRequests();
  grpc_->Drain(idle);
  http_->Drain(idle);
  grpc_.reset();
  metrics_http_.reset();
  http_.reset();
  lingering_close_.reset();
}

// Every service listed here gets health checks, reflection, TLS and the token.
std::vector<GrpcService> Server::NewGrpcServices() {
  std::vector<GrpcService> services;
  services.push_back(
      {"inference.GRPCInferenceService", NewInferenceService(model_api_, draining_.get_token())});
  OperatorLimits limits = options_.operators;
  limits.tensor = options_.model_api.limits;
  services.push_back({"octavo.v1.OperatorService",
                      NewOperatorService(pool_, metrics_, limits, options_.load.program)});
  services.push_back({"octavo.v1.TextService", NewTextService(text_api_)});
  return services;
}

std::vector<HttpRoute> Server::NewHttpRoutes() {
  std::vector<HttpRoute> routes = RestRoutes(model_api_);
  std::ranges::move(TextRoutes(text_api_), std::back_inserter(routes));
  return routes;
}

absl::Status Server::Listen() {
  const std::string& host = options_.host;
  const TransportLimits& limits = options_.transport;
  ABSL_RETURN_IF_ERROR(Keep(HttpServer::Start({{host, options_.http_port}, limits, UsableCpus()},
                                              security_, *lingering_close_, NewHttpRoutes()),
                            "HTTP port", http_));
  const HttpRoute scrape{"GET", "/metrics", [this](HttpRequest& http) { http.Respond(Scrape()); }};
  const TransportLimits few{0, limits.spare_connections, limits.spare_connections};
  ABSL_RETURN_IF_ERROR(Keep(HttpServer::Start({{host, options_.metrics_port}, few}, no_security_,
                                              *lingering_close_, {scrape}),
                            "metrics port", metrics_http_));
  ABSL_RETURN_IF_ERROR(Keep(GrpcServer::Start({{host, options_.grpc_port},
                                               limits,
                                               options_.max_connection_age,
                                               MaxCallsInFlight(options_.scheduling)},
                                              security_, NewGrpcServices()),
                            "gRPC port", grpc_));
  addresses_ = {grpc_->address(), http_->address(), metrics_http_->address()};
  return absl::OkStatus();
}

HttpReply Server::Scrape() {
  const ServerState state{pool_.depth(), repository_.Index(), options_.scheduling.workers,
                          options_.load.kernel_threads, ShedCalls()};
  return {.body = metrics_.Scrape(state),
          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

void Server::AnnounceReady() {
  const absl::MutexLock lock(readiness_mutex_);
  if (!shutting_down_) SetReady(true);
}

void Server::AnnounceShutdown() {
  const absl::MutexLock lock(readiness_mutex_);
  shutting_down_ = true;
  SetReady(false);
}

void Server::SetReady(bool ready) {
  grpc_->SetServing(ready);
  model_api_.set_ready(ready);
}

std::string Server::Banner() const {
  return FormatBanner(options_, addresses_, repository_.Index());
}

}  // namespace octavo
