// Turns text into token ids, with Hugging Face's `tokenizers`. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo {

// tokenizer_ffi/src/lib.rs has the same layout.
struct TokenizerOptions {
  // With the special tokens.
  size_t max_tokens = 0;
  // Whether a long text loses its start, and not its end.
  bool cuts_start = false;
  bool lowercases = false;
};

struct Tokens {
  std::vector<uint32_t> ids;
  // 1 for the second text of a pair, in most models.
  std::vector<uint32_t> types;
  bool ends_with_special = false;
  // Whether max_tokens left some out.
  bool is_cut = false;
};

class Tokenizer {
 public:
  // `json` is a tokenizer.json, whose own padding and truncation are set aside.
  static absl::StatusOr<Tokenizer> Create(std::string_view json, const TokenizerOptions& options);

  // A pair is cut longest first. Working memory is charged to the budget.
  absl::StatusOr<Tokens> Encode(
      std::string_view first, std::optional<std::string_view> second = std::nullopt,
      size_t max_second_tokens = std::numeric_limits<size_t>::max()) const;

 private:
  explicit Tokenizer(std::shared_ptr<const void> encoder) : encoder_(std::move(encoder)) {}

  std::shared_ptr<const void> encoder_;
};

}  // namespace octavo
