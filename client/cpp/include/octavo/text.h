// The options and results of the text calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace octavo::client {

struct EmbedOptions {
  // If empty, the latest.
  std::string version;
  // If false, a text past the model's limit of tokens is refused, and not cut.
  bool truncate = true;
  // One of the model's prompts, to go before each text.
  std::optional<std::string> prompt_name;
  // Keeps only so many of each vector's first numbers.
  std::optional<uint32_t> dimensions;
  // Whether each vector is then scaled to a length of 1.
  bool normalize = true;
  std::optional<absl::Duration> timeout;
};

struct RerankOptions {
  std::string version;
  bool truncate = true;
  // Gives only so many of the best.
  std::optional<uint32_t> top_n;
  // Gives logits, and not scores from 0 to 1.
  bool raw_scores = false;
  std::optional<absl::Duration> timeout;
};

struct ClassifyOptions {
  std::string version;
  bool truncate = true;
  // For a model of pairs: a second text for each.
  std::vector<std::string> text_pairs;
  bool raw_scores = false;
  std::optional<absl::Duration> timeout;
};

struct TextUsage {
  // Of the model that answered.
  std::string version;
  uint64_t tokens = 0;
  // How many were cut to the model's limit.
  size_t truncated_texts = 0;
};

struct Embeddings {
  // In the order of the texts.
  std::vector<std::vector<float>> vectors;
  TextUsage usage;
};

struct RankedText {
  // Its place in the request.
  size_t index = 0;
  float score = 0;
};

struct Ranking {
  // Best first.
  std::vector<RankedText> texts;
  TextUsage usage;
};

struct LabelScore {
  std::string label;
  float score = 0;
};

struct Classifications {
  // For each text all of the model's labels, best first.
  std::vector<std::vector<LabelScore>> labels;
  TextUsage usage;
};

}  // namespace octavo::client
