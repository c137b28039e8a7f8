// Runs a list of texts through a text model. Each is a job of its own, which a worker tokenizes,
// runs and pools, so that its result has the same bytes in any company. Only a few of a list's
// texts wait in the queue at once, so that other requests get their turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "server/core/model.h"
#include "server/core/worker_pool.h"
#include "server/text/text_model.h"

namespace octavo {

inline constexpr size_t kMaxTexts = 2048;
inline constexpr size_t kMaxTextBytes = size_t{1} << 20;

// INVALID_ARGUMENT for more than kMaxTexts.
absl::Status CheckTextCount(size_t count);

// Its views must last until the call is answered.
struct TextWork {
  TextTask task = TextTask::kEmbed;
  std::vector<std::string_view> texts;
  // To make pairs: one query that goes before each text, or else a text to follow each.
  std::optional<std::string_view> query;
  std::vector<std::string_view> text_pairs;

  std::optional<std::string_view> prompt_name;
  bool truncate = true;
  // For the second text of each pair, apart from the model's limit.
  size_t max_second_tokens = std::numeric_limits<size_t>::max();
  // For embeddings, which are cut before they are normalized.
  std::optional<int64_t> dimensions;
  bool normalize = true;
  // For the others.
  bool raw_scores = false;
};

struct TextResults {
  size_t width = 0;
  // A row for each text.
  std::vector<float> values;
  uint64_t tokens = 0;
  uint32_t truncated_texts = 0;

  size_t rows() const { return values.size() / width; }
  std::span<const float> row(size_t index) const {
    return std::span(values).subspan(index * width, width);
  }
};

// The model's text side, or else why it has none.
absl::StatusOr<const TextModel*> TextSideOf(const Model& model);

// Takes the results before the call is counted, so that it may still fail.
using TextEncoder = absl::AnyInvocable<absl::Status(const TextModel&, const TextResults&)>;

// Thread-safe.
class TextRunner {
 public:
  // `options` are the pool's.
  TextRunner(WorkerPool& pool, const SchedulingOptions& options);

  // `whole` stands for the call, with its deadline, cancellation, account and `done`. Never blocks.
  void Run(std::shared_ptr<const Model> model, TextWork work, std::unique_ptr<Job> whole,
           TextEncoder encode) const;

 private:
  WorkerPool& pool_;
  // How many of a call's texts wait or run at once.
  const size_t window_;
};

}  // namespace octavo
