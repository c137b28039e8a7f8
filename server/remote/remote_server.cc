#include "server/remote/remote_server.h"

#include "absl/strings/ascii.h"
#include "kernels/errors.h"
#include "octavo/client.h"
#include "server/core/text_file.h"
#include "server/inference/datatype.h"
#include "server/tools/progress.h"
#include "server/tools/text.h"

namespace octavo {
namespace {

// An empty file is refused, since it would act as if the flag were not given.
absl::StatusOr<std::string> ReadIfGiven(const std::filesystem::path& path) {
  if (path.empty()) return "";
  absl::StatusOr<std::string> text = ReadTextFile(path);
  if (text.ok() && absl::StripAsciiWhitespace(*text).empty()) {
    return Invalid(path.string(), " is empty");
  }
  return text;
}

absl::StatusOr<std::string> ReadPem(const std::filesystem::path& path) {
  absl::StatusOr<std::string> text = ReadIfGiven(path);
  if (text.ok() && !path.empty() && text->find("-----BEGIN ") == text->npos) {
    return Invalid(path.string(), " is not in PEM format");
  }
  return text;
}

absl::StatusOr<client::ClientOptions> ReadOptions(const RemoteOptions& options) {
  client::ClientOptions result{
      .timeout = options.timeout,
      .channel_arguments = {{"grpc.enable_retries", options.retries},
                            {"grpc.enable_http_proxy", options.uses_proxy}}};
  ABSL_ASSIGN_OR_RETURN(result.token, ReadIfGiven(options.token_file));
  client::Tls tls{.server_name = options.tls_server_name, .verify_server = options.verifies_server};
  ABSL_ASSIGN_OR_RETURN(tls.ca, ReadPem(options.tls_ca));
  ABSL_ASSIGN_OR_RETURN(tls.certificate, ReadPem(options.tls_certificate));
  ABSL_ASSIGN_OR_RETURN(tls.key, ReadPem(options.tls_key));
  if (options.tls || !tls.verify_server || !(tls.ca + tls.certificate + tls.server_name).empty()) {
    result.tls = std::move(tls);
  }
  return result;
}

// The SDK and the engine have the same types.
DataType FromSdk(client::DataType type) { return *ParseDatatype(client::DataTypeName(type)); }

std::vector<Port> FromSdk(const std::vector<client::TensorMetadata>& tensors) {
  std::vector<Port> ports;
  for (const auto& [name, type, shape] : tensors) ports.push_back({name, FromSdk(type), shape});
  return ports;
}

absl::StatusOr<Tensor> FromSdk(const client::Tensor& tensor) {
  const TensorInfo info{FromSdk(tensor.type), tensor.shape};
  if (!CheckShape(info.shape).ok() || info.bytes() != tensor.data.size()) {
    return absl::InternalError("the reply has an output whose bytes do not fit its shape");
  }
  return Tensor::Copy(info, tensor.data.data());
}

client::Tensor ToSdk(const Tensor& tensor) {
  return {*client::ParseDataType(DatatypeName(tensor.type())), tensor.shape(),
          std::string(std::string_view(tensor.data<char>(), tensor.bytes()))};
}

}  // namespace

absl::StatusOr<RemoteServer> RemoteServer::Connect(const RemoteOptions& options) {
  if (options.address.starts_with("http://") || options.address.starts_with("https://")) {
    return Invalid("--address takes the HOST:PORT of the gRPC port, and not a URL");
  }
  ABSL_ASSIGN_OR_RETURN(const client::ClientOptions settings, ReadOptions(options));
  ABSL_ASSIGN_OR_RETURN(client::Client client, client::Client::Create(options.address, settings));
  RemoteServer server;
  server.address_ = options.address;
  server.client_ = std::make_shared<client::Client>(std::move(client));
  return server;
}

absl::Status RemoteServer::Explained(const absl::Status& status) const {
  const absl::Status printable(status.code(), Printable(std::string(status.message())));
  if (absl::IsUnauthenticated(status)) return WithContext(printable, "see --token-file");
  if (absl::IsDeadlineExceeded(status)) {
    return absl::DeadlineExceededError(address_ + " did not answer in time; see --timeout");
  }
  return absl::IsUnavailable(status) ? WithContext(printable, address_) : printable;
}

absl::Status RemoteServer::CheckLive() const { return Explained(client_->CheckLive()); }

absl::Status RemoteServer::CheckReady() const { return Explained(client_->CheckReady()); }

absl::StatusOr<std::vector<RemoteModel>> RemoteServer::Models() const {
  const auto states = [&] {
    const Progress progress("Waiting for " + address_);
    return client_->ListModels();
  }();
  ABSL_RETURN_IF_ERROR(Explained(states.status()));
  std::vector<RemoteModel> models;
  for (const auto& [name, version, ready, reason] : *states) {
    absl::StatusOr<RemoteModel> model = ready ? Model(name, version) : RemoteModel{name, version};
    // It was removed between the two calls.
    if (absl::IsNotFound(model.status())) continue;
    ABSL_RETURN_IF_ERROR(model.status());
    model->ready = ready;
    model->reason = reason;
    models.push_back(*std::move(model));
  }
  return models;
}

absl::StatusOr<RemoteModel> RemoteServer::Model(const std::string& name,
                                                const std::string& version) const {
  const Progress progress("Waiting for " + address_);
  const auto metadata = client_->GetModelMetadata(name, {.version = version});
  ABSL_RETURN_IF_ERROR(Explained(metadata.status()));
  return RemoteModel{.name = name,
                     .version = version,
                     .inputs = FromSdk(metadata->inputs),
                     .outputs = FromSdk(metadata->outputs)};
}

absl::StatusOr<std::vector<Output>> RemoteServer::Infer(const RemoteModel& model,
                                                        std::span<const Tensor> inputs,
                                                        std::vector<std::string> names) const {
  const Progress progress("Running");
  client::Tensors named;
  for (size_t i = 0; i < inputs.size(); ++i) named[model.inputs[i].name] = ToSdk(inputs[i]);
  const auto reply = client_->Infer(model.name, std::move(named), {model.version, names});
  ABSL_RETURN_IF_ERROR(Explained(reply.status()));
  if (names.empty()) {
    for (const Port& port : model.outputs) names.push_back(port.name);
  }
  std::vector<Output> outputs;
  for (const std::string& name : names) {
    const auto found = reply->find(name);
    if (found == reply->end()) return Explained(Invalid("the reply lacks output '", name, "'"));
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, FromSdk(found->second));
    outputs.push_back({name, std::move(tensor)});
  }
  return outputs;
}

absl::StatusOr<client::Embeddings> RemoteServer::Embed(const std::string& model,
                                                       std::vector<std::string> texts,
                                                       const client::EmbedOptions& options) const {
  const Progress progress("Running");
  absl::StatusOr<client::Embeddings> reply = client_->Embed(model, std::move(texts), options);
  ABSL_RETURN_IF_ERROR(Explained(reply.status()));
  return reply;
}

}  // namespace octavo
