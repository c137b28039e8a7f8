// The Open Inference Protocol, apart from any transport. Thread-safe.
#pragma once

#include <atomic>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "inference/inference.pb.h"
#include "server/core/repository.h"
#include "server/core/worker_pool.h"
#include "server/text/text_call.h"
#include "server/transport/tensor_limits.h"

namespace octavo {

struct ModelApiOptions {
  TensorLimits limits;
  // Whether clients may load and unload models.
  bool allow_model_control = false;
};

class ModelApi {
 public:
  ModelApi(Repository& repository, WorkerPool& pool, const TextRunner& texts, Observers& observers,
           const ModelApiOptions& options);

  // What health checks report. Requests are served either way.
  bool ready() const { return ready_; }
  void set_ready(bool ready) { ready_ = ready; }

  const TensorLimits& limits() const { return options_.limits; }

  // None of these blocks.
  bool ModelReady(const inference::ModelReadyRequest& request) const;
  static void ServerMetadata(inference::ServerMetadataResponse& response);
  absl::Status ModelMetadata(const inference::ModelMetadataRequest& request,
                             inference::ModelMetadataResponse& response) const;
  absl::Status Config(const inference::ModelConfigRequest& request,
                      inference::ModelConfigResponse& response) const;
  absl::Status Statistics(const inference::ModelStatisticsRequest& request,
                          inference::ModelStatisticsResponse& response) const;
  absl::Status Index(const inference::RepositoryIndexRequest& request,
                     inference::RepositoryIndexResponse& response) const;
  // `job` brings the call's deadline and cancellation. Both messages must last until `done`, which
  // is called once, perhaps before this returns.
  void Infer(std::unique_ptr<Job> job, const inference::ModelInferRequest& request,
             inference::ModelInferResponse& response,
             absl::AnyInvocable<void(absl::Status)> done) const;
  // Counts and logs a request to this model that a transport could not decode.
  void Refuse(std::unique_ptr<Job> job, std::string_view name, std::string_view version,
              const absl::Status& status) const;
  // The model, or why it cannot serve.
  absl::StatusOr<std::shared_ptr<const Model>> FindReady(std::string_view name,
                                                         std::string_view version) const;

  // These block until the work is done.
  absl::Status Load(const inference::RepositoryModelLoadRequest& request);
  absl::Status Unload(const inference::RepositoryModelUnloadRequest& request);

 private:
  // Takes the job, unless it fails.
  absl::Status InferTexts(const std::shared_ptr<const Model>& model, std::unique_ptr<Job>& job,
                          const inference::ModelInferRequest& request,
                          inference::ModelInferResponse& response) const;
  absl::Status CheckModelControl(std::string_view repository_name) const;

  Repository& repository_;
  WorkerPool& pool_;
  const TextRunner& texts_;
  const std::shared_ptr<RequestObserver> unknown_model_;
  const ModelApiOptions options_;
  std::atomic<bool> ready_ = false;
};

}  // namespace octavo
