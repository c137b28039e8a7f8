// The calls of the Open Inference Protocol.
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/connection.h"
#include "inference/inference.pb.h"
#include "octavo/client.h"

namespace octavo::client {
namespace {

std::string Path(std::string_view method) {
  return absl::StrCat("/inference.GRPCInferenceService/", method);
}

template <typename Reply>
absl::StatusOr<Reply> Ask(const Connection& connection, std::string_view method,
                          const google::protobuf::MessageLite& request,
                          std::optional<absl::Duration> timeout) {
  return Await<Reply>([&](Callback<Reply> done) {
    connection.Start(Path(method), request, connection.Deadline(timeout), std::move(done));
  });
}

template <typename Request>
Request About(std::string_view model, const ModelOptions& options) {
  Request request;
  request.set_name(model);
  request.set_version(options.version);
  return request;
}

template <typename Messages>
absl::StatusOr<std::vector<TensorMetadata>> Describe(const Messages& messages) {
  std::vector<TensorMetadata> tensors;
  for (const auto& message : messages) {
    ABSL_ASSIGN_OR_RETURN(const DataType type, ParseDataType(message.datatype()));
    tensors.push_back({message.name(), type, {message.shape().begin(), message.shape().end()}});
  }
  return tensors;
}

absl::StatusOr<Tensors> ReadOutputs(absl::StatusOr<inference::ModelInferResponse> reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  if (reply->raw_output_contents_size() != reply->outputs_size()) {
    return absl::InternalError("the reply lacks the raw contents of its outputs");
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<TensorMetadata> described, Describe(reply->outputs()));
  Tensors outputs;
  for (int i = 0; auto& [name, type, shape] : described) {
    outputs[name] = {type, std::move(shape), std::move(*reply->mutable_raw_output_contents(i++))};
  }
  return outputs;
}

}  // namespace

absl::StatusOr<Client> Client::Create(std::string_view address, const ClientOptions& options) {
  ABSL_ASSIGN_OR_RETURN(auto connection, Connection::Open(address, options));
  return Client(std::move(connection));
}

absl::Status Client::CheckLive(const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const auto reply, Ask<inference::ServerLiveResponse>(
                                              *connection_, "ServerLive",
                                              inference::ServerLiveRequest(), options.timeout));
  return reply.live() ? absl::OkStatus() : absl::UnavailableError("the server is not live");
}

absl::Status Client::CheckReady(const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const auto reply, Ask<inference::ServerReadyResponse>(
                                              *connection_, "ServerReady",
                                              inference::ServerReadyRequest(), options.timeout));
  if (reply.ready()) return absl::OkStatus();
  return absl::UnavailableError("the server is starting or shutting down");
}

absl::Status Client::CheckModelReady(std::string_view model, const ModelOptions& options) const {
  const auto request = About<inference::ModelReadyRequest>(model, options);
  ABSL_ASSIGN_OR_RETURN(
      const auto reply,
      Ask<inference::ModelReadyResponse>(*connection_, "ModelReady", request, options.timeout));
  if (reply.ready()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("model '", model, "' is not ready"));
}

absl::StatusOr<ServerMetadata> Client::GetServerMetadata(const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const auto reply, Ask<inference::ServerMetadataResponse>(
                                              *connection_, "ServerMetadata",
                                              inference::ServerMetadataRequest(), options.timeout));
  return ServerMetadata{
      reply.name(), reply.version(), {reply.extensions().begin(), reply.extensions().end()}};
}

absl::StatusOr<ModelMetadata> Client::GetModelMetadata(std::string_view model,
                                                       const ModelOptions& options) const {
  const auto request = About<inference::ModelMetadataRequest>(model, options);
  ABSL_ASSIGN_OR_RETURN(const auto reply,
                        Ask<inference::ModelMetadataResponse>(*connection_, "ModelMetadata",
                                                              request, options.timeout));
  ModelMetadata metadata{reply.name(), {reply.versions().begin(), reply.versions().end()}};
  ABSL_ASSIGN_OR_RETURN(metadata.inputs, Describe(reply.inputs()));
  ABSL_ASSIGN_OR_RETURN(metadata.outputs, Describe(reply.outputs()));
  return metadata;
}

absl::StatusOr<std::vector<ModelState>> Client::ListModels(const CallOptions& options) const {
  const inference::RepositoryIndexRequest request;
  ABSL_ASSIGN_OR_RETURN(const auto reply,
                        Ask<inference::RepositoryIndexResponse>(*connection_, "RepositoryIndex",
                                                                request, options.timeout));
  std::vector<ModelState> models;
  for (const auto& model : reply.models()) {
    models.push_back({model.name(), model.version(), model.state() == "READY", model.reason()});
  }
  return models;
}

absl::StatusOr<Tensors> Client::Infer(std::string_view model, Tensors inputs,
                                      const InferOptions& options) const {
  return Await<Tensors>(
      [&](Callback<Tensors> done) { Infer(model, std::move(inputs), options, std::move(done)); });
}

void Client::Infer(std::string_view model, Tensors inputs, const InferOptions& options,
                   Callback<Tensors> done) const {
  inference::ModelInferRequest request;
  request.set_model_name(model);
  request.set_model_version(options.version);
  for (auto& [name, tensor] : inputs) {
    auto& input = *request.add_inputs();
    input.set_name(name);
    input.set_datatype(DataTypeName(tensor.type));
    input.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
    request.add_raw_input_contents(std::move(tensor.data));
  }
  for (const std::string& name : options.outputs) request.add_outputs()->set_name(name);
  connection_->Start<inference::ModelInferResponse>(
      Path("ModelInfer"), request, connection_->Deadline(options.timeout),
      [done = std::move(done)](auto reply) mutable { done(ReadOutputs(std::move(reply))); });
}

}  // namespace octavo::client
