// Any bytes as each request of the text API, as a text to tokenize, and as a text model's settings.
#include <algorithm>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "server/inference/json_reader.h"
#include "server/inference/rest_request.h"
#include "server/inference/text_infer.h"
#include "server/inference/text_json.h"

namespace octavo {
namespace {

constexpr std::string_view kTokenizer = R"({
  "normalizer": {"type": "NFKC"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
  "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 1], "cls": ["[CLS]", 2]},
  "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "[SEP]": 1, "[CLS]": 2}}})";
constexpr size_t kLimit = 8;

void CheckTokens(std::string_view first, std::optional<std::string_view> second) {
  static const Tokenizer tokenizer = Tokenizer::Create(kTokenizer, {kLimit}).value();
  const absl::StatusOr<Tokens> tokens = tokenizer.Encode(first, second);
  CHECK_EQ(tokens.ok(),
           simdjson::validate_utf8(first) && simdjson::validate_utf8(second.value_or("")));
  if (!tokens.ok()) return;
  CHECK_LE(tokens->ids.size(), kLimit);
  CHECK(!tokens->is_cut || tokens->ids.size() == kLimit);
}

template <typename Call>
void CheckJson(std::string_view body) {
  Call call;
  if (!DecodeTextJson(std::string(body), call).ok()) return;
  CHECK(!call.request.texts().empty());
  CHECK_LE(call.request.texts_size(), kMaxTexts);
  CHECK_LE(call.request.texts(0).size(), body.size());
  call.response.set_model(call.request.model());
  if constexpr (std::is_same_v<Call, JsonRerank>) call.response.add_results()->set_index(0);
  const simdjson::padded_string reply(EncodeTextJson(call));
  simdjson::dom::parser parser;
  CHECK_EQ(parser.parse(reply).error(), simdjson::SUCCESS);
}

void CheckTensors(const inference::ModelInferRequest& request) {
  for (const TextTask task : {TextTask::kEmbed, TextTask::kRerank, TextTask::kClassify}) {
    const absl::StatusOr<TextWork> work = DecodeTextInputs(request, task);
    if (!work.ok()) continue;
    CHECK_LE(work->texts.size(), kMaxTexts);
    // This reads every byte that the views claim to have.
    for (const std::string_view text : work->texts) CheckTokens(text, work->query);
    for (const std::string_view text : work->text_pairs) CheckTokens(text, std::nullopt);
  }
}

// The files are apart by "\n--", and each starts with a line that names it.
void CheckFolder(std::string_view bytes) {
  const auto read = [&](const std::string& name) -> absl::StatusOr<std::optional<std::string>> {
    if (name == kTokenizerFile) return std::string(kTokenizer);
    for (const std::string_view file : absl::StrSplit(bytes, "\n--")) {
      if (file.starts_with(name + "\n")) return std::string(file.substr(name.size() + 1));
    }
    return std::nullopt;
  };
  const Port input{"input_ids", DataType::kInt64};
  const Port output{"last_hidden_state", DataType::kFloat32, Shape{-1, -1, 2}};
  const auto model = TextModel::Load(read, {&input, 1}, {&output, 1}, "");
  if (!model.ok() || !(*model)->CheckTask(TextTask::kEmbed).ok()) return;
  const TensorInfo info{DataType::kFloat32, {1, 3, 2}};
  const JobResult result{{&info, 1}, {std::string(info.bytes(), '?')}};
  const auto vector = (*model)->Reduce(result, 3, *(*model)->FindPrompt(std::nullopt).value());
  CHECK(!vector.ok() || vector->size() == (*model)->width());
}

void CheckAll(std::string_view bytes) {
  CheckJson<JsonEmbed>(bytes);
  CheckJson<JsonRerank>(bytes);
  CheckJson<JsonClassify>(bytes);
  if (inference::ModelInferRequest request; request.ParseFromString(bytes)) CheckTensors(request);
  // Over REST, binary tensors follow the first zero byte.
  const std::string_view json = bytes.substr(0, bytes.find('\0'));
  const std::string_view binary = bytes.substr(std::min(json.size() + 1, bytes.size()));
  if (inference::ModelInferRequest request;
      DecodeRestRequest(std::string(json), std::string(binary), {}, request).ok()) {
    CheckTensors(request);
  }
  CheckTokens(json, binary);
  if (bytes.starts_with("\n--")) CheckFolder(bytes);
}

}  // namespace
}  // namespace octavo

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  octavo::CheckAll({reinterpret_cast<const char*>(data), size});
  return 0;
}
