#include "server/api/model_api.h"

#include <algorithm>
#include <new>
#include <utility>

#include "kernels/errors.h"
#include "server/api/datatype.h"
#include "server/api/infer_codec.h"
#include "server/core/log.h"
#include "server/core/version.h"

namespace octavo {
namespace {

// The reply echoes the id, and must stay below gRPC's 2 GiB with the largest outputs.
constexpr size_t kMaxIdBytes = size_t{1} << 16;

void Describe(const Port& port, inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(ToValidUtf8(port.name));
  tensor.set_datatype(DatatypeName(port.type));
  for (const int64_t size : port.shape.value_or(Shape{-1})) tensor.add_shape(size);
}

absl::Status CheckRepositoryName(std::string_view name) {
  if (name.empty()) return absl::OkStatus();
  return Invalid("repository_name must be empty: the server has one repository");
}

absl::Status ApplyConfig(const ModelConfig& config, Job& job) {
  job.queue_delay = config.queue_delay;
  if (!config.max_batch_size) return absl::OkStatus();
  const int64_t max_rows = *config.max_batch_size;
  int64_t rows = 1;
  for (size_t i = 0; max_rows > 0 && i < job.inputs.size(); ++i) {
    const Shape& shape = job.inputs[i].shape();
    if (!shape.empty()) rows = std::max(rows, shape.front());
    if (rows > max_rows) {
      return Invalid("input '", job.program->inputs()[i].name, "' has ", rows,
                     " rows, above the model's max_batch_size of ", max_rows);
    }
  }
  job.max_batch_size = std::max<int64_t>(max_rows / rows, 1);
  return absl::OkStatus();
}

// Returns the outputs that the reply is to hold.
absl::StatusOr<std::vector<size_t>> FillJob(const Model& model,
                                            const inference::ModelInferRequest& request,
                                            const TensorLimits& limits, Job& job) try {
  job.observer = model.observer;
  if (request.id().size() > kMaxIdBytes) {
    return Invalid("id has ", request.id().size(), " bytes, above the limit of ", kMaxIdBytes);
  }
  ABSL_RETURN_IF_ERROR(model.CheckReady());
  job.program = model.program;
  ABSL_RETURN_IF_ERROR(DecodeParameters(request, job));
  ABSL_ASSIGN_OR_RETURN(job.inputs, DecodeInputs(request, job.program->inputs(), limits));
  ABSL_RETURN_IF_ERROR(ApplyConfig(model.config, job));
  // Raw inputs are views, so Job::bytes counts them already.
  job.other_bytes = request.ByteSizeLong();
  for (const std::string& raw : request.raw_input_contents()) job.other_bytes -= raw.size();
  return SelectOutputs(request, job.program->outputs());
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory while decoding the request");
}

}  // namespace

ModelApi::ModelApi(Repository& repository, WorkerPool& pool, Observers& observers,
                   const ModelApiOptions& options)
    : repository_(repository),
      pool_(pool),
      unknown_model_(observers.ForModel("", "")),
      options_(options) {}

bool ModelApi::ModelReady(const inference::ModelReadyRequest& request) const {
  const auto model = repository_.Find(request.name(), request.version());
  return model.ok() && (*model)->program != nullptr;
}

void ModelApi::ServerMetadata(inference::ServerMetadataResponse& response) {
  response.set_name("octavo");
  response.set_version(Version());
  response.add_extensions("model_repository");
  response.add_extensions("schedule_policy");
}

absl::Status ModelApi::ModelMetadata(const inference::ModelMetadataRequest& request,
                                     inference::ModelMetadataResponse& response) const {
  ABSL_ASSIGN_OR_RETURN(const auto model, repository_.Find(request.name(), request.version()));
  ABSL_RETURN_IF_ERROR(model->CheckReady());
  response.set_name(model->name);
  response.set_platform("onnx_onnxv1");
  for (const std::shared_ptr<const Model>& other : repository_.Versions(model->name)) {
    if (other->program != nullptr) response.add_versions(other->version);
  }
  for (const Port& port : model->program->inputs()) Describe(port, *response.add_inputs());
  for (const Port& port : model->program->outputs()) Describe(port, *response.add_outputs());
  return absl::OkStatus();
}

absl::Status ModelApi::Index(const inference::RepositoryIndexRequest& request,
                             inference::RepositoryIndexResponse& response) const {
  ABSL_RETURN_IF_ERROR(CheckRepositoryName(request.repository_name()));
  for (const std::shared_ptr<const Model>& model : repository_.Index()) {
    if (request.ready() && model->program == nullptr) continue;
    auto& entry = *response.add_models();
    entry.set_name(model->name);
    entry.set_version(model->version);
    entry.set_state(model->program != nullptr ? "READY" : "UNAVAILABLE");
    entry.set_reason(model->unloaded ? "unloaded" : ToValidUtf8(model->error.message()));
  }
  return absl::OkStatus();
}

void ModelApi::Infer(std::unique_ptr<Job> job, const inference::ModelInferRequest& request,
                     inference::ModelInferResponse& response,
                     absl::AnyInvocable<void(absl::Status)> done) const {
  if (!request.id().empty()) job->id = request.id().substr(0, kMaxIdBytes);
  job->observer = unknown_model_;
  const auto model = repository_.Find(request.model_name(), request.model_version());
  absl::StatusOr<std::vector<size_t>> selected =
      model.ok() ? FillJob(**model, request, options_.limits, *job) : model.status();
  if (!selected.ok()) {
    job->done = [done = std::move(done)](absl::StatusOr<JobResult> result) mutable {
      done(result.status());
    };
    return WorkerPool::Refuse(std::move(job), selected.status());
  }
  response.set_model_name((*model)->name);
  response.set_model_version((*model)->version);
  response.set_id(request.id());
  job->done = [&response, &ports = job->program->outputs(), selected = *std::move(selected),
               done = std::move(done)](absl::StatusOr<JobResult> result) mutable {
    if (!result.ok()) return done(result.status());
    EncodeOutputs(*std::move(result), ports, selected, response);
    done(absl::OkStatus());
  };
  pool_.Submit(std::move(job));
}

absl::Status ModelApi::Load(const inference::RepositoryModelLoadRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckModelControl(request.repository_name()));
  if (!request.parameters().empty()) {
    return Unsupported(
        "parameter '", request.parameters().begin()->first,
        "' is not supported: models and their configuration come from the repository");
  }
  return repository_.Load(request.model_name());
}

absl::Status ModelApi::Unload(const inference::RepositoryModelUnloadRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckModelControl(request.repository_name()));
  return repository_.Unload(request.model_name());
}

absl::Status ModelApi::CheckModelControl(std::string_view repository_name) const {
  if (options_.allow_model_control) return CheckRepositoryName(repository_name);
  return absl::PermissionDeniedError(
      "loading and unloading are off: the server was started without --allow-model-control");
}

}  // namespace octavo
