#include "server/app/server.h"

#include <utility>

#include "kernels/errors.h"
#include "server/app/banner.h"
#include "server/embedded/embedded_store.h"
#include "server/grpc/inference_service.h"
#include "server/grpc/operator_service.h"
#include "server/http/rest_routes.h"
#include "server/store/folder_store.h"

namespace octavo {
namespace {

constexpr TransportLimits kMetricsLimits{.max_message_bytes = 0, .max_connections = 256};

std::unique_ptr<ModelStore> NewStore(const ServeOptions& options) {
  if (options.models.root.empty()) return NewEmbeddedStore();
  return NewFolderStore(options.models);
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
      security_(std::move(security)),
      repository_(NewStore(options), options.load, metrics_),
      pool_(options.scheduling, options.load.kernel_threads),
      model_api_(repository_, pool_, metrics_, options.model_api),
      lingering_close_(options.transport.max_connections) {}

Server::~Server() {
  draining_.request_stop();
  if (grpc_ == nullptr) return;
  const auto idle = [this] { return pool_.idle(); };
  http_->RefuseRequests();
  grpc_->Drain(idle);
  http_->Drain(idle);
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
  return services;
}

absl::Status Server::Listen() {
  const std::string& host = options_.host;
  ABSL_RETURN_IF_ERROR(Keep(HttpServer::Start({host, options_.http_port}, options_.transport,
                                              security_, RestRoutes(model_api_)),
                            "HTTP port", http_));
  const HttpRoute scrape{"GET", "/metrics", [this](HttpRequest&) { return Scrape(); }};
  ABSL_RETURN_IF_ERROR(
      Keep(HttpServer::Start({host, options_.metrics_port}, kMetricsLimits, Security(), {scrape}),
           "metrics port", metrics_http_));
  return Keep(GrpcServer::Start({host, options_.grpc_port}, options_.transport,
                                options_.max_connection_age, security_, NewGrpcServices()),
              "gRPC port", grpc_);
}

HttpReply Server::Scrape() {
  const ServerState state{pool_.depth(), repository_.Index(), options_.scheduling.workers,
                          options_.load.kernel_threads};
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
  return FormatBanner(options_, {grpc_->address(), http_->address(), metrics_http_->address()},
                      repository_.Index());
}

}  // namespace octavo
