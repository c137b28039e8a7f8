#include "server/inference/model_api.h"

#include <algorithm>
#include <new>
#include <utility>

#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/core/version.h"
#include "server/inference/classification.h"
#include "server/inference/infer_codec.h"
#include "server/inference/model_description.h"
#include "server/inference/text_infer.h"

namespace octavo {
namespace {

// The reply echoes the id, and must stay below gRPC's 2 GiB with the largest outputs.
constexpr size_t kMaxIdBytes = size_t{1} << 16;

std::string NameAskedFor(std::string_view name, std::string_view version) {
  constexpr size_t kMaxBytes = 128;
  return absl::StrCat(name.substr(0, kMaxBytes), version.empty() ? "" : "/",
                      version.substr(0, kMaxBytes));
}

absl::Status CheckRepositoryName(std::string_view name) {
  if (name.empty()) return absl::OkStatus();
  return Invalid("repository_name must be empty: the server has one repository");
}

absl::Status ApplyConfig(const Model& model, Job& job) {
  const ModelConfig& config = model.config;
  job.queue_delay = config.queue_delay;
  if (!config.max_batch_size) return absl::OkStatus();
  const int64_t max_rows = *config.max_batch_size;
  int64_t rows = 1;
  for (const ServedTensor& input : model.signature->inputs) {
    // An optional input is a setting of the model, and has no rows.
    if (max_rows == 0 || input.default_value) continue;
    const Shape& shape = job.inputs[input.index].shape();
    if (!shape.empty()) rows = std::max(rows, shape.front());
    if (rows > max_rows) {
      return Invalid("input '", input.port.name, "' has ", rows,
                     " rows, above the model's max_batch_size of ", max_rows);
    }
  }
  job.max_batch_size = std::max<int64_t>(max_rows / rows, 1);
  return absl::OkStatus();
}

// What requests of tensors and of texts share.
absl::Status BeginInfer(const Model& model, const inference::ModelInferRequest& request,
                        inference::ModelInferResponse& response, Job& job) {
  job.observer = model.observer;
  if (request.id().size() > kMaxIdBytes) {
    return Invalid("id has ", request.id().size(), " bytes, above the limit of ", kMaxIdBytes);
  }
  ABSL_RETURN_IF_ERROR(model.CheckReady());
  response.set_model_name(model.name);
  response.set_model_version(model.version);
  response.set_id(request.id());
  return DecodeParameters(request, job);
}

ClassificationOptions ClassificationFor(const Model& model, bool has_batch_axis, const Job& job) {
  return {has_batch_axis, model.program->options().max_output_bytes, job.account};
}

// Returns the outputs that the reply is to hold.
absl::StatusOr<std::vector<size_t>> FillJob(const Model& model,
                                            const inference::ModelInferRequest& request,
                                            const TensorLimits& limits, Job& job) try {
  job.program = model.program;
  ABSL_ASSIGN_OR_RETURN(job.inputs, DecodeInputs(request, model.signature->inputs, limits));
  ABSL_RETURN_IF_ERROR(ApplyConfig(model, job));
  if (HasBatchAxis(model) && !job.inputs[0].shape().empty()) job.rows = job.inputs[0].shape()[0];
  // Raw inputs are views, so Job::bytes counts them already.
  job.other_bytes = request.ByteSizeLong();
  for (const std::string& raw : request.raw_input_contents()) job.other_bytes -= raw.size();
  ABSL_ASSIGN_OR_RETURN(auto selected, SelectOutputs(request, model.signature->outputs));
  ABSL_RETURN_IF_ERROR(CheckClassification(request, model.signature->outputs, selected));
  return selected;
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

}  // namespace

ModelApi::ModelApi(Repository& repository, WorkerPool& pool, const TextRunner& texts,
                   Observers& observers, const ModelApiOptions& options)
    : repository_(repository),
      pool_(pool),
      texts_(texts),
      unknown_model_(observers.ForModel("", "")),
      options_(options) {}

bool ModelApi::ModelReady(const inference::ModelReadyRequest& request) const {
  const auto model = repository_.Find(request.name(), request.version());
  return model.ok() && (*model)->program != nullptr;
}

void ModelApi::ServerMetadata(inference::ServerMetadataResponse& response) {
  response.set_name("octavo");
  response.set_version(Version());
  for (const char* extension : {"binary_tensor_data", "classification", "model_configuration",
                                "model_repository", "schedule_policy", "statistics"}) {
    response.add_extensions(extension);
  }
}

absl::Status ModelApi::ModelMetadata(const inference::ModelMetadataRequest& request,
                                     inference::ModelMetadataResponse& response) const {
  ABSL_ASSIGN_OR_RETURN(const auto model, FindReady(request.name(), request.version()));
  Describe(*model, response);
  for (const std::shared_ptr<const Model>& other : repository_.Versions(model->name)) {
    if (other->program != nullptr) response.add_versions(other->version);
  }
  return absl::OkStatus();
}

absl::Status ModelApi::Config(const inference::ModelConfigRequest& request,
                              inference::ModelConfigResponse& response) const {
  ABSL_ASSIGN_OR_RETURN(const auto model, FindReady(request.name(), request.version()));
  Describe(*model, *response.mutable_config());
  return absl::OkStatus();
}

absl::Status ModelApi::Statistics(const inference::ModelStatisticsRequest& request,
                                  inference::ModelStatisticsResponse& response) const {
  const bool all = request.name().empty();
  if (!all) {
    ABSL_RETURN_IF_ERROR(FindReady(request.name(), request.version()).status());
  }
  for (const auto& model : all ? repository_.Index() : repository_.Versions(request.name())) {
    const bool wanted = request.version().empty() || request.version() == model->version;
    if (wanted && model->program != nullptr) Describe(*model, *response.add_model_stats());
  }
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
  job->done = [&self = *job,
               done = std::move(done)](const absl::StatusOr<JobResult>& result) mutable {
    done(ExplainTimeout(self, result.status()));
  };
  const auto found = repository_.Find(request.model_name(), request.model_version());
  if (!found.ok()) {
    job->unknown_target = NameAskedFor(request.model_name(), request.model_version());
    return WorkerPool::Refuse(std::move(job), found.status());
  }
  const std::shared_ptr<const Model>& model = *found;
  if (absl::Status status = BeginInfer(*model, request, response, *job); !status.ok()) {
    return WorkerPool::Refuse(std::move(job), std::move(status));
  }
  const TextSide& text = model->signature->text;
  if ((!text.ok() || *text != nullptr) && HasTextInput(request)) {
    absl::Status status = InferTexts(model, job, request, response);
    if (!status.ok()) WorkerPool::Refuse(std::move(job), std::move(status));
    return;
  }
  absl::StatusOr<std::vector<size_t>> selected = FillJob(*model, request, options_.limits, *job);
  if (!selected.ok()) return WorkerPool::Refuse(std::move(job), selected.status());
  job->encode = [&request, &response, signature = model->signature, selected = *std::move(selected),
                 classes =
                     ClassificationFor(*model, HasBatchAxis(*model), *job)](JobResult& result) {
    absl::Status status = EncodeOutputs(std::move(result), signature->outputs, selected, response);
    if (!status.ok()) return status;
    return ApplyClassification(request, signature->outputs, selected, classes, response);
  };
  pool_.Submit(std::move(job));
}

absl::Status ModelApi::InferTexts(const std::shared_ptr<const Model>& model,
                                  std::unique_ptr<Job>& job,
                                  const inference::ModelInferRequest& request,
                                  inference::ModelInferResponse& response) const {
  ABSL_ASSIGN_OR_RETURN(const TextModel* text, TextSideOf(*model));
  ABSL_ASSIGN_OR_RETURN(TextWork work, DecodeTextInputs(request, text->task()));
  std::vector<ServedTensor> ports = {TextOutput(*text)};
  ABSL_ASSIGN_OR_RETURN(std::vector<size_t> selected, SelectOutputs(request, ports));
  ABSL_RETURN_IF_ERROR(CheckClassification(request, ports, selected));
  auto encode = [&request, &response, ports = std::move(ports), selected = std::move(selected),
                 classes = ClassificationFor(*model, true, *job)](
                    const TextModel&, const TextResults& results) -> absl::Status {
    const TensorInfo info{
        DataType::kFloat32,
        {static_cast<int64_t>(results.rows()), static_cast<int64_t>(results.width)}};
    JobResult result{{&info, 1}};
    result.outputs.emplace_back(reinterpret_cast<const char*>(results.values.data()), info.bytes());
    ABSL_RETURN_IF_ERROR(EncodeOutputs(std::move(result), ports, selected, response));
    return ApplyClassification(request, ports, selected, classes, response);
  };
  texts_.Run(model, std::move(work), std::move(job), std::move(encode));
  return absl::OkStatus();
}

void ModelApi::Refuse(std::unique_ptr<Job> job, std::string_view name, std::string_view version,
                      const absl::Status& status) const {
  const auto model = repository_.Find(name, version);
  job->observer = model.ok() ? (*model)->observer : unknown_model_;
  if (!model.ok()) job->unknown_target = NameAskedFor(name, version);
  job->done = [](const absl::StatusOr<JobResult>&) {};
  WorkerPool::Refuse(std::move(job), status);
}

absl::StatusOr<std::shared_ptr<const Model>> ModelApi::FindReady(std::string_view name,
                                                                 std::string_view version) const {
  ABSL_ASSIGN_OR_RETURN(auto model, repository_.Find(name, version));
  ABSL_RETURN_IF_ERROR(model->CheckReady());
  return model;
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
