#include "server/remote/commands.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "server/inference/datatype.h"
#include "server/tools/report.h"
#include "server/tools/text.h"
#include "server/tools/workload.h"
#include "server/transport/address.h"

namespace octavo {
namespace {

std::string Variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// A probe sends no secret, and the server's certificate seldom names the loopback address, so it is
// not verified. Under mutual TLS, the probe shows that same certificate unless it has its own.
absl::Status FollowServerVariables(RemoteOptions& remote) {
  Address address{Variable("OCTAVO_HOST", "0.0.0.0")};
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  const std::string port = Variable("OCTAVO_GRPC_PORT", "8001");
  if (!absl::SimpleAtoi(port, &address.port) || address.port < 1 || address.port > 65535) {
    return Invalid("OCTAVO_GRPC_PORT is '", port, "', which names no port; pass --address");
  }
  remote.address = address.ToString();
  remote.uses_proxy = false;
  if (Variable("OCTAVO_TLS_CERT").empty()) return absl::OkStatus();
  remote.tls = true;
  if (remote.tls_ca.empty()) remote.verifies_server = false;
  if (remote.tls_certificate.empty() && !Variable("OCTAVO_TLS_CLIENT_CA").empty()) {
    remote.tls_certificate = Variable("OCTAVO_TLS_CERT");
    remote.tls_key = Variable("OCTAVO_TLS_KEY");
  }
  return absl::OkStatus();
}

absl::Status Probe(HealthOptions& options) {
  if (options.remote.address.empty()) {
    ABSL_RETURN_IF_ERROR(FollowServerVariables(options.remote));
  }
  // Health checks need no token.
  options.remote.token_file.clear();
  ABSL_ASSIGN_OR_RETURN(const RemoteServer server, RemoteServer::Connect(options.remote));
  return options.live ? server.CheckLive() : server.CheckReady();
}

Json Describe(const std::string& name, DataType type, const Shape& shape) {
  return {{"name", name}, {"datatype", DatatypeName(type)}, {"shape", shape}};
}

Json Describe(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) list.push_back(Describe(port.name, port.type, *port.shape));
  return list;
}

std::string_view State(const RemoteModel& model) { return model.ready ? "READY" : "UNAVAILABLE"; }

// A model takes as many rows as it has inputs or outputs. Reasons are long, so they follow the
// table.
std::string FormatModels(const std::vector<RemoteModel>& models) {
  if (models.empty()) return "The server has no models.\n";
  const auto cell = [](const std::vector<Port>& ports, size_t i) -> std::string {
    if (i >= ports.size()) return "";
    return absl::StrCat(ports[i].name, " ", ports[i].type, FormatShape(*ports[i].shape));
  };
  std::vector<std::vector<std::string>> rows = {{"Model", "Version", "State", "Inputs", "Outputs"}};
  std::string reasons;
  for (const RemoteModel& model : models) {
    rows.push_back({model.name, model.version, std::string(State(model)), cell(model.inputs, 0),
                    cell(model.outputs, 0)});
    for (size_t i = 1; i < std::max(model.inputs.size(), model.outputs.size()); ++i) {
      rows.push_back({"", "", "", cell(model.inputs, i), cell(model.outputs, i)});
    }
    if (model.reason.empty()) continue;
    const std::string reason = absl::StrCat(model.name, model.version.empty() ? "" : " ",
                                            model.version, ": ", model.reason);
    absl::StrAppend(&reasons, Printable(absl::StrReplaceAll(reason, {{"\n", " "}})), "\n");
  }
  return absl::StrCat(FormatTable(rows, {"Version"}), reasons.empty() ? "" : "\n", reasons);
}

struct OpenCall {
  RemoteServer server;
  RemoteModel model;
  // In the order of the model's inputs.
  std::vector<std::optional<Tensor>> given;
};

absl::StatusOr<OpenCall> Open(const ModelCall& call) {
  ABSL_ASSIGN_OR_RETURN(RemoteServer server, RemoteServer::Connect(call.remote));
  ABSL_ASSIGN_OR_RETURN(RemoteModel model, server.Model(call.model, call.version));
  ABSL_ASSIGN_OR_RETURN(auto given, ReadNamedTensors(call.inputs, model.inputs, "input"));
  return OpenCall{std::move(server), std::move(model), std::move(given)};
}

// Raw contents are the form that costs both ghz and the server least.
std::string FormatRequest(const RemoteModel& model, const std::vector<Tensor>& inputs) {
  Json request = {{"model_name", model.name}};
  if (!model.version.empty()) request["model_version"] = model.version;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    request["inputs"].push_back(Describe(model.inputs[i].name, input.type(), input.shape()));
    request["raw_input_contents"].push_back(
        absl::Base64Escape({input.data<char>(), input.bytes()}));
  }
  return FormatJson(request);
}

}  // namespace

absl::Status CheckHealth(HealthOptions options, std::ostream& out) {
  absl::Status status = Probe(options);
  const std::string question = options.live ? "live" : "ready";
  if (options.json) {
    Json report = {{"address", options.remote.address}, {question, status.ok()}};
    if (!status.ok()) report["reason"] = status.message();
    out << FormatJson(report);
  } else if (status.ok()) {
    out << options.remote.address << " is " << question << '\n';
  }
  return status;
}

absl::StatusOr<std::string> ListModels(const RemoteOptions& remote, bool json) {
  ABSL_ASSIGN_OR_RETURN(const RemoteServer server, RemoteServer::Connect(remote));
  ABSL_ASSIGN_OR_RETURN(const std::vector<RemoteModel> models, server.Models());
  if (!json) return FormatModels(models);
  Json list = Json::array();
  for (const RemoteModel& model : models) {
    list.push_back({{"name", model.name},
                    {"version", model.version},
                    {"state", State(model)},
                    {"reason", model.reason},
                    {"inputs", Describe(model.inputs)},
                    {"outputs", Describe(model.outputs)}});
  }
  return FormatJson({{"models", list}});
}

absl::StatusOr<std::string> Infer(const InferCommand& command) {
  ABSL_ASSIGN_OR_RETURN(const OpenCall call, Open(command.call));
  // Metadata does not say which inputs are optional, so the server judges.
  RemoteModel sent = call.model;
  sent.inputs.clear();
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < call.given.size(); ++i) {
    if (!call.given[i]) continue;
    sent.inputs.push_back(call.model.inputs[i]);
    inputs.push_back(*call.given[i]);
  }
  const auto outputs = call.server.Infer(sent, inputs, command.output_names);
  if (outputs.ok()) return ReportOutputs(*outputs, command.outputs);
  for (const Port& port : call.model.inputs) {
    const std::string name = Printable(port.name);
    const std::string missing = absl::StrCat("input '", name, "' is missing");
    if (outputs.status().message() == missing)
      return Invalid(missing, "; pass ", name, "=FILE.npy");
  }
  return outputs.status();
}

absl::StatusOr<std::string> MakeRequest(const RequestCommand& command) {
  ABSL_ASSIGN_OR_RETURN(const OpenCall call, Open(command.call));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Tensor> inputs,
      CompleteInputs(call.model.inputs, call.given, command.shapes, command.seed));
  const absl::Status trial = call.server.Infer(call.model, inputs).status();
  ABSL_RETURN_IF_ERROR(absl::IsInvalidArgument(trial) ? WithShapes(trial, inputs) : trial);
  std::string request = FormatRequest(call.model, inputs);
  if (command.file.empty()) return request;
  std::ofstream file(command.file);
  if (!(file << request).flush()) {
    return absl::ErrnoToStatus(errno, "cannot write " + command.file.string());
  }
  return "";
}

}  // namespace octavo
