// What the JSON files of a Hugging Face folder say of its model, read as Transformers and
// sentence-transformers read them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/text/text_files.h"
#include "server/text/tokenizer.h"

namespace octavo {

struct TextSettings {
  // max_tokens is 0 if no file gives a limit.
  TokenizerOptions tokenizer;
  int64_t pad_id = 0;
  int64_t first_position = 0;
  // Of a token's vector.
  std::optional<int64_t> width;

  bool names_classifier = false;
  // Empty if the files name none.
  std::vector<std::string> labels;
  // Whether each label's score is independent of the others'.
  bool is_multi_label = false;

  // Texts to put before an embedded one, by name.
  std::map<std::string, std::string, std::less<>> prompts;
  std::string default_prompt;
};

absl::StatusOr<TextSettings> ReadTextSettings(TextFiles files);

}  // namespace octavo
