// What turns a graph into a text model: its tokenizer, the inputs to make of the tokens, and the
// way from its outputs to one vector. Immutable once loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "server/core/job.h"
#include "server/text/sentence_head.h"
#include "server/text/text_settings.h"

namespace octavo {

enum class TextTask : uint8_t { kEmbed, kRerank, kClassify };

// "embed", "rerank" or "classify".
std::string_view TaskName(TextTask task);

struct Prompt {
  std::string text;
  // How many of a text's first tokens stand for it.
  size_t tokens = 0;
};

class TextModel {
 public:
  // `pooling` is as SentenceHead takes it. INVALID_ARGUMENT if a file is malformed, and
  // UNIMPLEMENTED if the graph is not that of a text encoder.
  static absl::StatusOr<std::shared_ptr<const TextModel>> Load(TextFiles files,
                                                               std::span<const Port> inputs,
                                                               std::span<const Port> outputs,
                                                               std::string_view pooling);

  // What it is made for. One that reranks also classifies.
  TextTask task() const;
  // FAILED_PRECONDITION, with the reason, if it cannot do this.
  absl::Status CheckTask(TextTask task) const;

  // Of an embedding, or the number of labels.
  size_t width() const { return width_; }
  size_t max_tokens() const { return settings_.tokenizer.max_tokens; }
  const std::vector<std::string>& labels() const { return settings_.labels; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }

  // Without a name, the default one, which may be empty.
  absl::StatusOr<const Prompt*> FindPrompt(std::optional<std::string_view> name) const;

  // The program's inputs for one text, of at least one token.
  std::vector<Tensor> MakeInputs(const Tokens& tokens) const;
  // The embedding or the logits, from the program's result for those inputs.
  absl::StatusOr<std::vector<float>> Reduce(const JobResult& result, size_t tokens,
                                            const Prompt& prompt) const;
  // Turns logits into scores from 0 to 1.
  void Score(std::span<float> logits) const;

 private:
  enum class Role : uint8_t { kIds, kMask, kTypes, kPositions };
  struct Input {
    Role role;
    DataType type;
  };

  absl::Status BindInputs(std::span<const Port> ports);
  absl::Status BindLogits(const Port& port);
  absl::Status BindEmbedding(TextFiles files, std::span<const Port> ports,
                             std::string_view pooling);
  absl::Status LoadTokenizer(TextFiles files);
  absl::StatusOr<Prompt> MakePrompt(const std::string& text) const;

  TextSettings settings_;
  std::optional<Tokenizer> tokenizer_;
  std::map<std::string, Prompt, std::less<>> prompts_;
  Prompt default_prompt_;

  std::vector<Input> inputs_;
  // If the graph takes one length only, texts are padded to it.
  size_t fixed_length_ = 0;

  size_t output_ = 0;
  // Of the output's last axis.
  size_t output_width_ = 0;
  size_t width_ = 0;
  bool gives_logits_ = false;
  // Set if the output has a vector for each token.
  std::optional<SentenceHead> head_;
  absl::Status embedding_fault_;
};

}  // namespace octavo
