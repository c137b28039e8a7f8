#include "server/grpc/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <future>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "server/grpc/credentials.h"
#include "server/grpc/unknown_methods.h"

namespace octavo {
namespace {

// They serve only reflection, loading and unloading.
constexpr int kMaxSynchronousThreads = 256;

constexpr int kMaxCallsPerConnection = 16384;

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Address address,
                                                              const TransportLimits& limits,
                                                              Clock::duration max_connection_age,
                                                              const Security& security,
                                                              std::vector<GrpcService> services) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();

  std::unique_ptr<GrpcServer> result(new GrpcServer);
  result->address_ = std::move(address);
  result->services_ = std::move(services);
  const std::string requested = result->address_.ToString();

  grpc::ServerBuilder builder;
  builder.AddListeningPort(requested, NewCredentials(security), &result->address_.port);
  for (const GrpcService& entry : result->services_) builder.RegisterService(entry.service.get());
  result->unknown_methods_ = NewUnknownMethodService();
  builder.RegisterCallbackGenericService(result->unknown_methods_.get());
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_message_bytes));
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .SetMaxThreads(kMaxSynchronousThreads)
                               .Resize(limits.max_bytes_in_transit()));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  // Otherwise a second server binds the same port, and takes some of its connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, limits.max_connections);
  if (max_connection_age > Clock::duration::zero()) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(max_connection_age / std::chrono::milliseconds(1)));
  }
  result->server_ = builder.BuildAndStart();
  if (result->server_ == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", requested, ": the port is in use, or the address is not available"));
  }
  result->SetServing(false);
  return result;
}

GrpcServer::~GrpcServer() = default;

void GrpcServer::SetServing(bool serving) {
  grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
  health.SetServingStatus("", serving);
  for (const GrpcService& entry : services_) health.SetServingStatus(entry.name, serving);
}

void GrpcServer::Drain(absl::FunctionRef<bool()> idle) {
  // Shutdown's own deadline would also cancel requests that are still queued.
  const std::future<void> drained = std::async(std::launch::async, [this] { server_->Shutdown(); });
  Clock::time_point last_busy = Clock::now();
  while (drained.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout) {
    if (!idle()) last_busy = Clock::now();
    if (Clock::now() - last_busy > kDrainGrace) grpc_server_cancel_all_calls(server_->c_server());
  }
}

}  // namespace octavo
