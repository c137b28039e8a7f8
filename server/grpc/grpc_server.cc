#include "server/grpc/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <future>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "kernels/errors.h"
#include "server/grpc/credentials.h"
#include "server/grpc/grpc_port.h"
#include "server/grpc/loop_engine.h"
#include "server/grpc/unknown_methods.h"

namespace octavo {
namespace {

// They serve only reflection, loading and unloading.
constexpr int kMaxSynchronousThreads = 256;

// Far more than can wait here. A call that its client holds back grows old, and some clients then
// still state its whole deadline.
constexpr int kStreamsPerConnection = 16384;

// Clients may ping twice as often as the SDKs do. The server's own pings find clients that are
// gone, and so free their replies.
constexpr int kLeastPingIntervalMs = 5000;
constexpr int kOwnPingIntervalMs = 60'000;

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Options& options,
                                                              const SecuritySource& security,
                                                              std::vector<GrpcService> services) {
  UseLoopEngine();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();

  std::unique_ptr<GrpcServer> result(new GrpcServer);
  const auto& [address, limits, max_connection_age, max_calls] = options;
  result->services_ = std::move(services);

  grpc::ServerBuilder builder;
  std::unique_ptr<grpc::experimental::PassiveListener> intake;
  builder.experimental().AddPassiveListener(NewCredentials(security), intake);
  for (const GrpcService& entry : result->services_) builder.RegisterService(entry.service.get());
  result->unknown_methods_ = NewUnknownMethodService();
  builder.RegisterCallbackGenericService(result->unknown_methods_.get());
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_message_bytes));
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxSynchronousThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             std::max(kStreamsPerConnection, max_calls));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kLeastPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kOwnPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  if (max_connection_age > Clock::duration::zero()) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(max_connection_age / std::chrono::milliseconds(1)));
  }
  result->server_ = builder.BuildAndStart();
  if (result->server_ == nullptr) return absl::InternalError("gRPC did not start");
  result->SetServing(false);
  ABSL_ASSIGN_OR_RETURN(result->port_,
                        GrpcPort::Open(address, limits, max_calls, security, std::move(intake)));
  result->address_ = {address.host, result->port_->number()};
  return result;
}

GrpcServer::GrpcServer() = default;
GrpcServer::~GrpcServer() = default;

void GrpcServer::SetServing(bool serving) {
  grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
  health.SetServingStatus("", serving);
  for (const GrpcService& entry : services_) health.SetServingStatus(entry.name, serving);
}

void GrpcServer::Drain(absl::FunctionRef<bool()> idle) {
  port_->StopAccepting();
  // Shutdown's own deadline would also cancel requests that are still queued.
  const std::future<void> drained = std::async(std::launch::async, [this] { server_->Shutdown(); });
  Clock::time_point last_busy = Clock::now();
  while (drained.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout) {
    if (!idle()) last_busy = Clock::now();
    if (Clock::now() - last_busy > kDrainGrace) port_->CutConnections();
  }
}

}  // namespace octavo
