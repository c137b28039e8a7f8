#include "server/inference/text_infer.h"

#include <algorithm>
#include <map>

#include "kernels/errors.h"
#include "server/inference/bytes_tensor.h"
#include "server/inference/infer_codec.h"

namespace octavo {
namespace {

using TextList = std::vector<std::string_view>;

absl::StatusOr<TextList> DecodeTextList(const inference::ModelInferRequest::InferInputTensor& input,
                                        const std::string* raw) {
  if (input.name() != "text" && input.name() != "query" && input.name() != "text_pair") {
    return Invalid("texts go in the BYTES input 'text', with 'query' or 'text_pair' for pairs");
  }
  ABSL_RETURN_IF_ERROR(RefuseExtensions(input.parameters()));
  if (input.datatype() != kBytesDatatype) {
    return Invalid("datatype is '", input.datatype(), "' but must be BYTES");
  }
  ABSL_RETURN_IF_ERROR(CheckShape(input.shape()));
  const int64_t count = ElementCount(input.shape());
  if (input.shape_size() > 2 || (input.shape_size() == 2 && input.shape(1) != 1)) {
    return Invalid("shape is ", FormatShape(input.shape()), " but must be [texts] or [texts,1]");
  }
  ABSL_RETURN_IF_ERROR(CheckTextCount(count));
  const auto& elements = input.contents().bytes_contents();
  if (raw != nullptr) {
    if (elements.empty()) return SplitBytesElements(*raw, count);
    return Invalid("contents must be empty when the request has raw_input_contents");
  }
  if (elements.size() == count) return TextList(elements.begin(), elements.end());
  return Invalid("shape ", FormatShape(input.shape()), " needs ", count,
                 " elements, but bytes_contents has ", elements.size());
}

absl::Status DecodeTextParameters(const InferParameters& parameters, TextWork& work) {
  const std::pair<std::string_view, bool*> switches[] = {{"truncate", &work.truncate},
                                                         {"normalize", &work.normalize},
                                                         {"raw_scores", &work.raw_scores}};
  for (const auto& [name, value] : switches) {
    const auto found = parameters.find(name);
    if (found == parameters.end()) continue;
    if (!found->second.has_bool_param()) return Invalid("parameter '", name, "' must be a bool");
    *value = found->second.bool_param();
  }
  if (const auto name = parameters.find("prompt_name"); name != parameters.end()) {
    if (!name->second.has_string_param())
      return Invalid("parameter 'prompt_name' must be a string");
    work.prompt_name = name->second.string_param();
  }
  if (!parameters.contains("dimensions")) return absl::OkStatus();
  if (work.task != TextTask::kEmbed) return Invalid("parameter 'dimensions' is for embeddings");
  ABSL_ASSIGN_OR_RETURN(const uint64_t dimensions, ReadCount(parameters, "dimensions"));
  work.dimensions = std::min<uint64_t>(dimensions, kMaxElements);
  return absl::OkStatus();
}

}  // namespace

bool HasTextInput(const inference::ModelInferRequest& request) {
  return std::ranges::any_of(request.inputs(),
                             [](const auto& input) { return input.datatype() == kBytesDatatype; });
}

absl::StatusOr<TextWork> DecodeTextInputs(const inference::ModelInferRequest& request,
                                          TextTask task) {
  ABSL_RETURN_IF_ERROR(CheckRawCount(request));
  std::map<std::string_view, TextList> lists;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const std::string& name = request.inputs(i).name();
    if (lists.contains(name)) return Invalid("input '", name, "' is given twice");
    const bool is_raw = !request.raw_input_contents().empty();
    absl::StatusOr<TextList> list =
        DecodeTextList(request.inputs(i), is_raw ? &request.raw_input_contents(i) : nullptr);
    ABSL_RETURN_IF_ERROR(WithContext(list.status(), absl::StrCat("input '", name, "'")));
    if (list->empty()) return Invalid("input '", name, "' has no texts");
    lists[name] = *std::move(list);
  }
  if (!lists.contains("text")) return Invalid("input 'text' is missing");
  if (task == TextTask::kRerank && lists.size() == 1) return Invalid("input 'query' is missing");
  if (lists.size() > (task == TextTask::kEmbed ? 1 : 2)) {
    return Invalid(task == TextTask::kEmbed ? "a model that embeds takes only input 'text'"
                                            : "inputs 'query' and 'text_pair' exclude each other");
  }
  TextWork work{.task = task, .texts = std::move(lists["text"])};
  work.text_pairs = std::move(lists["text_pair"]);
  if (const TextList& query = lists["query"]; !query.empty()) {
    if (query.size() > 1) return Invalid("input 'query' has ", query.size(), " texts, and not one");
    work.query = query.front();
  }
  ABSL_RETURN_IF_ERROR(DecodeTextParameters(request.parameters(), work));
  return work;
}

ServedTensor TextOutput(const TextModel& text) {
  if (text.task() == TextTask::kEmbed) return {.port = {"embedding", DataType::kFloat32}};
  return {.port = {"scores", DataType::kFloat32}, .labels = text.labels()};
}

}  // namespace octavo
