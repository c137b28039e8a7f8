// Softmax(stages(queries × keysᵀ)) × values, for a stack of heads that are read and
// written where they lie. Only the scores of a few queries exist at a time, so memory is linear in
// the length. The bytes do not depend on the thread count or, from AVX2 up, the vector width.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/cpu/attention_scores.h"
#include "kernels/cpu/matrix_stack.h"
#include "kernels/quantization.h"
#include "kernels/stop.h"

namespace octavo::cpu {

// Where a statically quantized model rounds. Whatever is left out is float32.
struct AttentionFormats {
  // Both or neither. With them the scores are exact sums, and the first stage is a kConvert.
  std::optional<Quantization> queries;
  std::optional<Quantization> keys;
  // Of the Softmax's result.
  std::optional<StepRounding> weights;
  // Only with weights that fit int16, of which each row has less than 2^23 steps.
  std::optional<Quantization> values;
};

struct AttentionShape {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t key_features = 0;
  int64_t value_features = 0;
  // A row is a position, and a column a feature. The output has a matrix for each of the queries',
  // and a column step of 1. With fewer matrices, each of the keys or values serves an equal run.
  MatrixStack query_layout;
  MatrixStack key_layout;
  MatrixStack value_layout;
  MatrixStack output_layout;
  // If set, query i sees no key after i + *causal_offset.
  std::optional<int64_t> causal_offset;
  ZeroRows zero_rows = ZeroRows::kNone;
  // None, with a causal offset.
  AttentionFormats formats;
};

struct AttentionOperands {
  const void* queries = nullptr;
  const void* keys = nullptr;
  const void* values = nullptr;
  std::span<const ScoreStage> stages;
  float* output = nullptr;
  void* scratch = nullptr;
  const Stop* stop = nullptr;
};

// Cheap to make, and immutable.
class Attention {
 public:
  // The output may not be empty.
  explicit Attention(const AttentionShape& shape);

  size_t scratch_bytes() const { return slices_ * SliceFloats() * sizeof(float); }
  void Run(const AttentionOperands& operands) const;

 private:
  class Slice;

  int64_t SliceFloats() const {
    return key_floats_ + value_floats_ + step_floats_ + block_rows_ * score_step_;
  }

  AttentionShape shape_;
  // A task is one block of the queries of one head. Each thread takes a slice of the tasks.
  int64_t block_rows_;
  int64_t blocks_;
  int64_t slices_;
  int64_t score_step_;
  int64_t key_floats_;
  // 0 if the values are not packed.
  int64_t value_floats_;
  // For the left side of an integer product.
  int64_t step_floats_ = 0;
};

}  // namespace octavo::cpu
