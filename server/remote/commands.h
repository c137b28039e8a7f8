// The commands that call a running server. Each returns what it has to print.
#pragma once

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/remote/remote_server.h"

namespace octavo {

struct HealthOptions {
  // With an empty address, asks the server that this environment's OCTAVO_ variables configure.
  RemoteOptions remote{.address = "", .timeout = absl::Seconds(3), .retries = false};
  bool live = false;
  bool json = false;
};

// Fails unless the server is ready, or live. JSON is written to `out` in either case.
absl::Status CheckHealth(HealthOptions options, std::ostream& out);

absl::StatusOr<std::string> ListModels(const RemoteOptions& remote, bool json);

struct ModelCall {
  RemoteOptions remote;
  std::string model;
  std::string version;
  // As ReadNamedTensors takes them.
  std::vector<std::string> inputs;
};

struct InferCommand {
  ModelCall call;
  // If empty, all.
  std::vector<std::string> output_names;
  OutputOptions outputs;
};

absl::StatusOr<std::string> Infer(const InferCommand& command);

struct RequestCommand {
  ModelCall call;
  // As in WorkloadOptions.
  std::vector<std::string> shapes;
  uint32_t seed = 0;
  // If given, the request goes there and nothing is printed.
  std::filesystem::path file;
};

// Makes a ModelInferRequest in protobuf's JSON, and sends it once to see that the model accepts it.
absl::StatusOr<std::string> MakeRequest(const RequestCommand& command);

}  // namespace octavo
