// The SDK's client in the tools' own terms: files for credentials, and the engine's tensors.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "graph/graph.h"
#include "octavo/text.h"
#include "server/tools/outputs.h"

namespace octavo {
namespace client {
class Client;
}  // namespace client

struct RemoteOptions {
  std::string address = "127.0.0.1:8001";
  absl::Duration timeout = absl::Seconds(60);
  // Each of the settings after it implies TLS.
  bool tls = false;
  std::filesystem::path tls_ca;
  std::filesystem::path tls_certificate;
  std::filesystem::path tls_key;
  std::string tls_server_name;
  bool verifies_server = true;
  std::filesystem::path token_file;
  bool retries = true;
  bool uses_proxy = true;
};

struct RemoteModel {
  std::string name;
  // If empty, the latest.
  std::string version;
  bool ready = true;
  std::string reason;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// A failure to reach the server names its address.
class RemoteServer {
 public:
  static absl::StatusOr<RemoteServer> Connect(const RemoteOptions& options);

  absl::Status CheckLive() const;
  absl::Status CheckReady() const;
  // Only those that are ready have inputs and outputs.
  absl::StatusOr<std::vector<RemoteModel>> Models() const;
  absl::StatusOr<RemoteModel> Model(const std::string& name, const std::string& version) const;
  // Takes a tensor for each of the model's inputs. Gives all its outputs, or those named, in order.
  absl::StatusOr<std::vector<Output>> Infer(const RemoteModel& model,
                                            std::span<const Tensor> inputs,
                                            std::vector<std::string> names = {}) const;
  absl::StatusOr<client::Embeddings> Embed(const std::string& model, std::vector<std::string> texts,
                                           const client::EmbedOptions& options) const;

 private:
  absl::Status Explained(const absl::Status& status) const;

  std::string address_;
  std::shared_ptr<const client::Client> client_;
};

}  // namespace octavo
