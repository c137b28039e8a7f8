// A client for the Octavo int8 inference server.
//
//   using octavo::client::Client, octavo::client::Tensor;
//   absl::StatusOr<Client> client = Client::Create("127.0.0.1:8001");
//   auto outputs = client->Infer("digits", {{"image", Tensor::Of(pixels, {1, 1, 8, 8})}});
//
// A failure has the code of its gRPC status, and is kInvalidArgument also for what this library
// refuses. Each call that computes has a blocking form, and one that takes a Callback.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "octavo/tensor.h"
#include "octavo/text.h"
#include "octavo/v1/operator_service.pb.h"

namespace octavo::client {

// The contents of PEM files. Tls{} trusts the public certificate authorities.
struct Tls {
  // The authorities that may sign the server's certificate.
  std::string ca;
  // The client's own certificate and its private key, for a server that demands one.
  std::string certificate;
  std::string key;
  // The name in the server's certificate, if not the one in the address.
  std::string server_name;
  // Without this, anyone may pose as the server, so a token is refused. It suits a local probe.
  bool verify_server = true;
};

struct ClientOptions {
  // For each call that has no timeout of its own, retries included.
  absl::Duration timeout = absl::InfiniteDuration();
  std::optional<Tls> tls;
  // The bearer token, for a server that demands one. White space around it is ignored.
  std::string token;
  // gRPC's channel arguments, such as {"grpc.enable_retries", 0}. They override this library's.
  std::map<std::string, int> channel_arguments;
};

struct CallOptions {
  std::optional<absl::Duration> timeout;
};

struct ModelOptions {
  // If empty, the latest.
  std::string version;
  std::optional<absl::Duration> timeout;
};

struct InferOptions {
  // If empty, the latest.
  std::string version;
  // If empty, all.
  std::vector<std::string> outputs;
  std::optional<absl::Duration> timeout;
};

struct ServerMetadata {
  std::string name;
  std::string version;
  std::vector<std::string> extensions;
};

// An input or output of a model. A size of -1 is any size.
struct TensorMetadata {
  std::string name;
  DataType type = DataType::kFloat32;
  std::vector<int64_t> shape;

  bool operator==(const TensorMetadata&) const = default;
};

// A model's loaded versions, and the tensors of the one asked for.
struct ModelMetadata {
  std::string name;
  std::vector<std::string> versions;
  std::vector<TensorMetadata> inputs;
  std::vector<TensorMetadata> outputs;
};

struct ModelState {
  std::string name;
  std::string version;
  bool ready = false;
  // Why the files now in the repository did not load. If ready, earlier ones are serving.
  std::string reason;
};

// Is called once, on one of gRPC's threads, and should not block. A call that is refused before it
// is sent calls it at once. The call's other arguments are copied, and need not outlive its start.
template <typename T>
using Callback = absl::AnyInvocable<void(absl::StatusOr<T>)>;

class Connection;
class PreparedProgram;

// A connection to a server, or to its replicas in turn. Thread-safe. Copies share the connection,
// which closes once they, their prepared programs and their calls are all gone.
class Client {
 public:
  // Connects when the first call is made. The address is "host:port" or any other gRPC target, or
  // several IPv4 addresses with ports, joined by commas.
  static absl::StatusOr<Client> Create(std::string_view address, const ClientOptions& options = {});

  // Each is OK if the answer is yes, and otherwise says why not.
  absl::Status CheckLive(const CallOptions& options = {}) const;
  absl::Status CheckReady(const CallOptions& options = {}) const;
  absl::Status CheckModelReady(std::string_view model, const ModelOptions& options = {}) const;

  absl::StatusOr<ServerMetadata> GetServerMetadata(const CallOptions& options = {}) const;
  absl::StatusOr<ModelMetadata> GetModelMetadata(std::string_view model,
                                                 const ModelOptions& options = {}) const;
  // Every version of every model, loaded or not.
  absl::StatusOr<std::vector<ModelState>> ListModels(const CallOptions& options = {}) const;

  // Runs a model.
  absl::StatusOr<Tensors> Infer(std::string_view model, Tensors inputs,
                                const InferOptions& options = {}) const;
  void Infer(std::string_view model, Tensors inputs, const InferOptions& options,
             Callback<Tensors> done) const;

  // The text API. Each call takes up to 2,048 texts.
  absl::StatusOr<Embeddings> Embed(std::string_view model, std::vector<std::string> texts,
                                   const EmbedOptions& options = {}) const;
  void Embed(std::string_view model, std::vector<std::string> texts, const EmbedOptions& options,
             Callback<Embeddings> done) const;
  absl::StatusOr<Ranking> Rerank(std::string_view model, std::string_view query,
                                 std::vector<std::string> texts,
                                 const RerankOptions& options = {}) const;
  void Rerank(std::string_view model, std::string_view query, std::vector<std::string> texts,
              const RerankOptions& options, Callback<Ranking> done) const;
  absl::StatusOr<Classifications> Classify(std::string_view model, std::vector<std::string> texts,
                                           const ClassifyOptions& options = {}) const;
  void Classify(std::string_view model, std::vector<std::string> texts,
                const ClassifyOptions& options, Callback<Classifications> done) const;

  // Computes one operation, and gives all of its outputs.
  absl::StatusOr<std::vector<Tensor>> Run(v1::Operation operation,
                                          const CallOptions& options = {}) const;
  void Run(v1::Operation operation, const CallOptions& options,
           Callback<std::vector<Tensor>> done) const;

  // Sends a program with its constants, and gives its outputs in order.
  absl::StatusOr<std::vector<Tensor>> Run(v1::Program program, Tensors inputs,
                                          const CallOptions& options = {}) const;
  void Run(v1::Program program, Tensors inputs, const CallOptions& options,
           Callback<std::vector<Tensor>> done) const;

  // Sends a program, so that its runs need to carry only their inputs.
  absl::StatusOr<PreparedProgram> Prepare(v1::Program program,
                                          const CallOptions& options = {}) const;

 private:
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

// A program that the server holds. Thread-safe, and cheap to copy.
class PreparedProgram {
 public:
  // The server's name for the program.
  const std::string& handle() const;

  // Gives the program's outputs in order. A server that lacks the program is sent it again.
  absl::StatusOr<std::vector<Tensor>> Run(Tensors inputs, const CallOptions& options = {}) const;
  void Run(Tensors inputs, const CallOptions& options, Callback<std::vector<Tensor>> done) const;

 private:
  friend class Client;
  struct State;
  explicit PreparedProgram(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// An operand that holds a tensor.
v1::Operand Constant(Tensor tensor);
// An operand that refers to a program's input, or to an earlier operation's output.
v1::Operand Named(std::string_view name);

}  // namespace octavo::client
