// Everything that `octavo serve` can be told, with its default.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "server/api/model_api.h"
#include "server/api/operator_limits.h"
#include "server/api/security.h"
#include "server/core/batch_queue.h"
#include "server/core/log.h"
#include "server/core/model.h"
#include "server/grpc/grpc_server.h"

namespace octavo {

struct ServeOptions {
  // Empty for the embedded model.
  std::filesystem::path model_repository;
  // 0 scans only at the start.
  Clock::duration poll_interval = std::chrono::seconds(1);
  bool strict = false;
  uint64_t max_model_bytes = uint64_t{8} << 30;
  LoadOptions load;

  std::string host = "127.0.0.1";
  int http_port = 8000;
  int grpc_port = 8001;
  int metrics_port = 8002;
  GrpcOptions grpc;
  SecurityFiles security;

  SchedulingOptions scheduling;
  ModelApiOptions model_api;
  OperatorLimits operators;
  Clock::duration drain_delay{};

  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

}  // namespace octavo
