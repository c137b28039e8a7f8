// Makes one vector of a text's token vectors, as the modules of sentence-transformers do: pooling,
// and then any dense layers and normalizing. Immutable once read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/text/text_files.h"

namespace octavo {

class JsonFile;

// Scales a vector to a length of 1, unless it is zero.
void Normalize(std::span<float> vector);

class SentenceHead {
 public:
  // `pooling` is "mean", "cls" or "last", or empty for the folder's own. FAILED_PRECONDITION if
  // there is none, and UNIMPLEMENTED for a module that Octavo lacks.
  static absl::StatusOr<SentenceHead> Read(TextFiles files, std::string_view pooling,
                                           size_t token_width);

  size_t width() const { return width_; }
  bool pools_prompt() const { return pools_prompt_; }

  // `tokens` has a row for each token, of which the first `prompt_tokens` are the prompt's.
  std::vector<float> Apply(std::span<const float> tokens, size_t prompt_tokens) const;

 private:
  enum class Pooling : uint8_t { kFirst, kMax, kMean, kRootMean, kWeightedMean, kLast };
  struct Dense {
    // A row for each output.
    std::vector<float> weights;
    std::vector<float> bias;
    float (*activation)(float);
  };
  struct Normalizing {};

  void ReadPooling(const JsonFile& config);
  absl::Status AddDense(TextFiles files, const std::string& folder);
  void AppendPooled(Pooling pooling, std::span<const float> tokens, size_t first,
                    std::vector<float>& vector) const;

  size_t token_width_ = 0;
  size_t width_ = 0;
  // Their results are joined end to end.
  std::vector<Pooling> poolings_;
  bool pools_prompt_ = true;
  std::vector<std::variant<Dense, Normalizing>> layers_;
};

}  // namespace octavo
