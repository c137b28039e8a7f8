#include "server/store/triton_config.h"

#include <google/protobuf/text_format.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "inference/model_config.pb.h"
#include "kernels/errors.h"
#include "server/store/config_fields.h"
#include "server/store/text_errors.h"

namespace octavo {
namespace {

constexpr uint64_t kMaxQueueDelayMicroseconds = 60'000'000;

absl::Status RefuseIf(bool set, std::string_view field, std::string_view next_step) {
  return set ? Unsupported(field, " is not supported; ", next_step) : absl::OkStatus();
}

absl::Status CheckBackend(const inference::ModelConfig& parsed, ModelConfig& config) {
  const std::pair<std::string_view, std::string_view> fields[] = {{"platform", parsed.platform()},
                                                                  {"backend", parsed.backend()},
                                                                  {"runtime", parsed.runtime()}};
  for (const auto& [field, value] : fields) {
    if (value.empty() || value == "octavo" || absl::StrContainsIgnoreCase(value, "onnx")) continue;
    // That backend then runs the same file.
    if (value == "openvino" && parsed.default_model_filename().ends_with(".onnx")) {
      config.ignored.emplace(field);
      continue;
    }
    return Unsupported(field, " '", value, "' is not supported; export the model to ONNX, and ",
                       "remove the field");
  }
  return absl::OkStatus();
}

absl::Status CheckScheduling(const inference::ModelConfig& parsed, ModelConfig& config) {
  constexpr std::string_view kSendState = "have the client send the state as ordinary inputs";
  const inference::ModelSequenceBatching& sequences = parsed.sequence_batching();
  absl::Status status;
  status.Update(
      RefuseIf(!sequences.control_input().empty(), "sequence_batching.control_input", kSendState));
  status.Update(RefuseIf(!sequences.state().empty(), "sequence_batching.state", kSendState));
  status.Update(RefuseIf(sequences.iterative_sequence(), "sequence_batching.iterative_sequence",
                         "have the client send a request for each step"));
  status.Update(RefuseIf(parsed.model_transaction_policy().decoupled(),
                         "model_transaction_policy.decoupled",
                         "each request has one reply, so remove it"));
  status.Update(RefuseIf(!parsed.batch_input().empty(), "batch_input",
                         "have the client send that tensor as an ordinary input"));
  status.Update(RefuseIf(!parsed.batch_output().empty(), "batch_output",
                         "list that tensor as an ordinary output"));
  if (parsed.has_sequence_batching()) config.ignored.emplace("sequence_batching");
  return status;
}

absl::Status CheckAgents(const inference::ModelRepositoryAgents& agents, ModelConfig& config) {
  for (const auto& agent : agents.agents()) {
    // Any other agent may rewrite the model.
    ABSL_RETURN_IF_ERROR(RefuseIf(agent.name() != "checksum",
                                  absl::StrCat("model_repository_agents '", agent.name(), "'"),
                                  "put the files that it would make in the repository"));
    config.ignored.emplace("model_repository_agents");
  }
  return absl::OkStatus();
}

template <typename InputOrOutput>
absl::StatusOr<TensorConfig> ReadTensorConfig(std::string_view role, const InputOrOutput& entry) {
  const std::string subject = absl::StrCat(role, " '", entry.name(), "': ");
  constexpr std::string_view kForTensorRt = "it is for TensorRT, so remove it";
  ABSL_RETURN_IF_ERROR(
      RefuseIf(entry.is_shape_tensor(), subject + "is_shape_tensor", kForTensorRt));
  ABSL_RETURN_IF_ERROR(
      RefuseIf(entry.is_non_linear_format_io(), subject + "is_non_linear_format_io", kForTensorRt));
  TensorConfig tensor{.name = entry.name(), .dims = {entry.dims().begin(), entry.dims().end()}};
  if (entry.data_type() != inference::TYPE_INVALID) {
    tensor.type =
        absl::StrReplaceAll(absl::AsciiStrToLower(inference::DataType_Name(entry.data_type())),
                            {{"type_", ""}, {"fp", "float"}});
  }
  if (entry.has_reshape()) {
    tensor.reshape.emplace(entry.reshape().shape().begin(), entry.reshape().shape().end());
  }
  return tensor;
}

absl::Status ReadTensorLists(const inference::ModelConfig& parsed, TensorLists& lists) {
  for (const inference::ModelInput& input : parsed.input()) {
    ABSL_RETURN_IF_ERROR(RefuseIf(input.allow_ragged_batch(),
                                  absl::StrCat("input '", input.name(), "': allow_ragged_batch"),
                                  "remove it, and send the shape that the model takes"));
    ABSL_ASSIGN_OR_RETURN(lists.inputs.emplace_back(), ReadTensorConfig("input", input));
    lists.inputs.back().optional = input.optional();
    lists.inputs.back().format = inference::ModelInput::Format_Name(input.format());
  }
  for (const inference::ModelOutput& output : parsed.output()) {
    ABSL_ASSIGN_OR_RETURN(lists.outputs.emplace_back(), ReadTensorConfig("output", output));
    lists.outputs.back().label_file = output.label_filename();
  }
  lists.batch_axis = parsed.max_batch_size() > 0 && parsed.input_size() + parsed.output_size() > 0;
  return absl::OkStatus();
}

absl::Status ReadVersionPolicy(const inference::ModelVersionPolicy& policy, ModelConfig& config) {
  if (policy.has_latest()) config.max_versions = policy.latest().num_versions();
  config.versions.assign(policy.specific().versions().begin(), policy.specific().versions().end());
  if (config.max_versions == 0 || (policy.has_specific() && config.versions.empty())) {
    return Invalid("version_policy must allow at least one version");
  }
  return absl::OkStatus();
}

absl::Status ReadBatching(const inference::ModelConfig& parsed, ModelConfig& config) {
  if (parsed.max_batch_size() < 0) {
    return Invalid("max_batch_size is ", parsed.max_batch_size(), " but must not be negative");
  }
  if (parsed.has_max_batch_size()) config.max_batch_size = parsed.max_batch_size();
  const uint64_t delay = parsed.dynamic_batching().max_queue_delay_microseconds();
  if (delay > kMaxQueueDelayMicroseconds) {
    return Invalid("max_queue_delay_microseconds is ", delay, ", above the limit of ",
                   kMaxQueueDelayMicroseconds);
  }
  config.queue_delay = std::chrono::microseconds(delay);
  return absl::OkStatus();
}

// Other keys are for Triton's backends.
absl::Status ReadModelParameters(const inference::ModelConfig& parsed, ModelConfig& config) {
  for (const auto& [key, parameter] : parsed.parameters()) {
    const std::string value = absl::AsciiStrToLower(parameter.string_value());
    const std::string subject =
        absl::StrCat("parameters: ", key, " is '", parameter.string_value());
    if (key == "quantize") {
      if (!absl::SimpleAtob(value, &config.quantize)) {
        return Invalid(subject, "' but must be true or false");
      }
    } else if (key == "pooling") {
      if (value != "mean" && value != "cls" && value != "last") {
        return Invalid(subject, "' but must be mean, cls or last");
      }
      config.pooling = value;
    } else {
      config.ignored.emplace("parameters");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelConfig> ParseTritonConfig(std::string_view text, std::string_view model,
                                              const ModelConfig& defaults) {
  ABSL_ASSIGN_OR_RETURN(ConfigFields fields, SortConfigFields(text));
  TextErrors errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  inference::ModelConfig parsed;
  if (!parser.ParseFromString(fields.rest, &parsed)) {
    errors.status.Update(Invalid("not in protobuf's text format"));
  }
  ABSL_RETURN_IF_ERROR(errors.status);

  ModelConfig config = defaults;
  config.ignored = std::move(fields.ignored);
  config.unknown = std::move(fields.unknown);
  if (!parsed.name().empty() && parsed.name() != model) config.ignored.emplace("name");
  // First, since an ensemble also has a platform of its own.
  ABSL_RETURN_IF_ERROR(
      RefuseIf(parsed.has_ensemble_scheduling(), "ensemble_scheduling",
               "call the ensemble's models in turn, or merge them into one ONNX file"));
  ABSL_RETURN_IF_ERROR(CheckBackend(parsed, config));
  ABSL_RETURN_IF_ERROR(CheckScheduling(parsed, config));
  ABSL_RETURN_IF_ERROR(CheckAgents(parsed.model_repository_agents(), config));
  ABSL_RETURN_IF_ERROR(ReadVersionPolicy(parsed.version_policy(), config));
  ABSL_RETURN_IF_ERROR(ReadBatching(parsed, config));
  ABSL_RETURN_IF_ERROR(ReadTensorLists(parsed, config.tensors));
  ABSL_RETURN_IF_ERROR(ReadModelParameters(parsed, config));
  const std::string& file_name = parsed.default_model_filename();
  if (file_name.find('/') != std::string::npos || file_name == "." || file_name == "..") {
    return Invalid("default_model_filename '", file_name, "' must be a name, not a path");
  }
  if (!file_name.empty()) config.file_name = file_name;
  return config;
}

}  // namespace octavo
