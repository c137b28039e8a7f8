#include "server/inference/model_description.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "server/core/log.h"
#include "server/inference/datatype.h"

namespace octavo {
namespace {

Shape DeclaredShape(const Port& port) { return port.shape.value_or(Shape{-1}); }

void DescribePort(const Port& port, inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(ToValidUtf8(port.name));
  tensor.set_datatype(DatatypeName(port.type));
  for (const int64_t size : DeclaredShape(port)) tensor.add_shape(size);
}

template <typename InputOrOutput>
void ConfigurePort(const ServedTensor& served, bool batch_axis, InputOrOutput& tensor) {
  const Port& port = served.port;
  tensor.set_name(ToValidUtf8(port.name));
  inference::DataType type = inference::TYPE_INVALID;
  if (inference::DataType_Parse(absl::StrCat("TYPE_", DatatypeName(port.type)), &type)) {
    tensor.set_data_type(type);
  }
  const Shape shape = DeclaredShape(port);
  const int first = batch_axis ? 1 : 0;
  tensor.mutable_dims()->Assign(shape.begin() + first, shape.end());
  if (const std::optional<Shape>& reshape = served.reshape) {
    tensor.mutable_reshape()->mutable_shape()->Assign(reshape->begin() + first, reshape->end());
  }
}

void DescribeVersions(const ModelConfig& config, inference::ModelVersionPolicy& policy) {
  if (!config.versions.empty()) {
    policy.mutable_specific()->mutable_versions()->Assign(config.versions.begin(),
                                                          config.versions.end());
  } else if (config.max_versions != ModelConfig().max_versions) {
    policy.mutable_latest()->set_num_versions(config.max_versions);
  } else {
    policy.mutable_all();
  }
}

void Set(const Statistics::Sum& sum, inference::StatisticDuration* duration) {
  duration->set_count(sum.count);
  duration->set_ns(sum.nanoseconds);
}

// Tensors are read and written in place, so all of the time is the inference's own.
template <typename Message>
void SetCompute(const Statistics::Sum& sum, Message& message) {
  Set({sum.count, 0}, message.mutable_compute_input());
  Set(sum, message.mutable_compute_infer());
  Set({sum.count, 0}, message.mutable_compute_output());
}

}  // namespace

bool HasBatchAxis(const Model& model) {
  const auto is_open = [](const Shape& shape) { return !shape.empty() && shape.front() < 0; };
  const auto starts_open = [&](const ServedTensor& each) {
    return each.port.shape && is_open(*each.port.shape) &&
           (!each.reshape || is_open(*each.reshape));
  };
  const auto may_start_open = [&](const ServedTensor& each) {
    return !each.listed || !each.port.shape || starts_open(each);
  };
  const Signature& signature = *model.signature;
  return model.config.max_batch_size != 0 && !signature.inputs.empty() &&
         std::ranges::all_of(signature.inputs, starts_open) &&
         std::ranges::all_of(signature.outputs, may_start_open);
}

void Describe(const Model& model, inference::ModelMetadataResponse& metadata) {
  metadata.set_name(model.name);
  metadata.set_platform("onnx_onnxv1");
  for (const ServedTensor& input : model.signature->inputs) {
    DescribePort(input.port, *metadata.add_inputs());
  }
  for (const ServedTensor& output : model.signature->outputs) {
    if (output.listed) DescribePort(output.port, *metadata.add_outputs());
  }
}

void Describe(const Model& model, inference::ModelConfig& config) {
  config.set_name(model.name);
  config.set_platform("onnx_onnxv1");
  config.set_backend("octavo");
  config.set_default_model_filename(ToValidUtf8(model.config.file_name));
  DescribeVersions(model.config, *config.mutable_version_policy());
  const bool batch_axis = HasBatchAxis(model);
  const int64_t max_rows = model.config.max_batch_size.value_or(std::numeric_limits<int>::max());
  config.set_max_batch_size(batch_axis ? static_cast<int>(max_rows) : 0);
  if (batch_axis) {
    config.mutable_dynamic_batching()->set_max_queue_delay_microseconds(
        model.config.queue_delay / std::chrono::microseconds(1));
  }
  for (const ServedTensor& served : model.signature->inputs) {
    inference::ModelInput& input = *config.add_input();
    ConfigurePort(served, batch_axis, input);
    input.set_optional(served.default_value.has_value());
    inference::ModelInput::Format format{};
    if (inference::ModelInput::Format_Parse(served.format, &format)) input.set_format(format);
  }
  for (const ServedTensor& served : model.signature->outputs) {
    if (!served.listed) continue;
    inference::ModelOutput& output = *config.add_output();
    ConfigurePort(served, batch_axis, output);
    const auto& entries = model.config.tensors.outputs;
    const auto entry = std::ranges::find(entries, served.port.name, &TensorConfig::name);
    if (entry != entries.end()) output.set_label_filename(ToValidUtf8(entry->label_file));
  }
  auto& parameters = *config.mutable_parameters();
  if (model.config.quantize) parameters["quantize"].set_string_value("true");
  if (!model.config.pooling.empty()) parameters["pooling"].set_string_value(model.config.pooling);
}

void Describe(const Model& model, inference::ModelStatistics& statistics) {
  const Statistics::Totals totals = model.observer->statistics().Read();
  statistics.set_name(model.name);
  statistics.set_version(model.version);
  statistics.set_last_inference(totals.last_request.time_since_epoch() /
                                std::chrono::milliseconds(1));
  statistics.set_inference_count(totals.rows);
  statistics.set_execution_count(totals.batches);
  inference::InferStatistics& requests = *statistics.mutable_inference_stats();
  Set(totals.successes, requests.mutable_success());
  Set(totals.failures, requests.mutable_fail());
  Set(totals.queue, requests.mutable_queue());
  SetCompute(totals.compute, requests);
  // There is no cache, but perf_analyzer reads these without looking.
  Set({}, requests.mutable_cache_hit());
  Set({}, requests.mutable_cache_miss());
  for (const auto& [rows, sum] : totals.batches_by_rows) {
    inference::InferBatchStatistics& batch = *statistics.add_batch_stats();
    batch.set_batch_size(rows);
    SetCompute(sum, batch);
  }
}

}  // namespace octavo
