#include "server/text/text_settings.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "server/text/json_file.h"

namespace octavo {
namespace {

// Their positions start after the padding token's.
constexpr auto kRobertaTypes = std::to_array<std::string_view>(
    {"camembert", "data2vec-text", "ibert", "longformer", "luke", "mpnet", "roberta",
     "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"});

std::optional<int64_t> FirstCount(const JsonFile& file,
                                  std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const std::optional<int64_t> count = file.Count(key)) return count;
  }
  return std::nullopt;
}

void ReadLength(const JsonFile& config, const JsonFile& tokenizer, const JsonFile& sentences,
                TextSettings& settings) {
  const std::string type = config.String("model_type").value_or("");
  const bool is_roberta = std::ranges::count(kRobertaTypes, type) > 0;
  // Some models write -1 for no padding token, and for no limit.
  settings.pad_id = std::max<int64_t>(config.Count("pad_token_id", -1).value_or(is_roberta), 0);
  settings.first_position = is_roberta ? settings.pad_id + 1 : 0;
  const int64_t positions = config.Count("max_position_embeddings", -1)
                                .value_or(config.Count("n_positions").value_or(0)) -
                            settings.first_position;
  int64_t limit = tokenizer.Count("model_max_length").value_or(0);
  if (positions > 0 && (limit == 0 || limit > positions)) limit = positions;
  settings.tokenizer = {static_cast<size_t>(sentences.Count("max_seq_length").value_or(limit)),
                        tokenizer.String("truncation_side") == "left",
                        sentences.Bool("do_lower_case").value_or(false)};
}

void ReadLabelNames(const JsonFile& config, TextSettings& settings) {
  settings.names_classifier =
      config.String("architectures/0").value_or("").ends_with("SequenceClassification");
  settings.is_multi_label = config.String("problem_type") == "multi_label_classification";
  const nlohmann::json* names = config.Find("id2label");
  for (size_t id = 0; names != nullptr && id < names->size(); ++id) {
    const std::string key = absl::StrCat("id2label/", id);
    const nlohmann::json* name = config.Find(key);
    // Ratings are often named by numbers.
    if (name == nullptr || name->is_structured()) return config.Refuse(key, "a string");
    settings.labels.push_back(name->is_string() ? name->get<std::string>() : name->dump());
  }
}

void ReadPrompts(const JsonFile& file, TextSettings& settings) {
  if (const nlohmann::json* prompts = file.Find("prompts")) {
    if (!prompts->is_object()) return file.Refuse("prompts", "an object");
    for (const auto& [name, text] : prompts->items()) {
      if (!text.is_string() && !text.is_null()) return file.Refuse("prompts/" + name, "a string");
      settings.prompts[name] = text.is_null() ? "" : text.get<std::string>();
    }
  }
  const std::optional<std::string> name = file.String("default_prompt_name");
  if (!name) return;
  if (!settings.prompts.contains(*name)) return file.Refuse("default_prompt_name", "in prompts");
  settings.default_prompt = settings.prompts[*name];
}

}  // namespace

absl::StatusOr<TextSettings> ReadTextSettings(TextFiles files) {
  absl::Status status;
  const JsonFile config(files, "config.json", status);
  TextSettings settings;
  ReadLength(config, {files, "tokenizer_config.json", status},
             {files, "sentence_bert_config.json", status}, settings);
  settings.width = FirstCount(config, {"hidden_size", "dim", "d_model", "n_embd"});
  ReadLabelNames(config, settings);
  ReadPrompts({files, "config_sentence_transformers.json", status}, settings);
  if (!status.ok()) return status;
  return settings;
}

}  // namespace octavo
