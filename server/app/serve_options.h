// Everything that `octavo serve` can be told, with its default.
#pragma once

#include <string>

#include "server/core/batch_queue.h"
#include "server/core/log.h"
#include "server/core/model.h"
#include "server/grpc/grpc_server.h"
#include "server/inference/model_api.h"
#include "server/operators/operator_limits.h"
#include "server/store/folder_store.h"
#include "server/transport/security.h"

namespace octavo {

struct ServeOptions {
  // With an empty root, the embedded model is served.
  FolderOptions models;
  // 0 scans only at the start.
  Clock::duration poll_interval = std::chrono::seconds(1);
  bool strict = false;
  LoadOptions load;

  std::string host = "127.0.0.1";
  int http_port = 8000;
  int grpc_port = 8001;
  int metrics_port = 8002;
  TransportLimits transport;
  // For gRPC. 0 is never.
  Clock::duration max_connection_age{};
  int max_closing_connections = 0;
  SecurityFiles security;

  // 0 is a share of what the process may use.
  size_t max_memory = 0;

  SchedulingOptions scheduling;
  ModelApiOptions model_api;
  OperatorLimits operators;
  Clock::duration drain_delay{};

  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

}  // namespace octavo
