// Softmax(stages(queries × keysᵀ)) × values in float32, for a stack of heads that are read and
// written where they lie. Only the scores of a few queries exist at a time, so memory is linear in
// the length. The bytes do not depend on the thread count or, from AVX2 up, the vector width.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/cpu/attention_scores.h"
#include "kernels/cpu/matrix_stack.h"
#include "kernels/stop.h"

namespace octavo::cpu {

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
};

struct AttentionOperands {
  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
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

  int64_t SliceFloats() const { return key_floats_ + value_floats_ + block_rows_ * score_step_; }

  AttentionShape shape_;
  // A task is one block of the queries of one head. Each thread takes a slice of the tasks.
  int64_t block_rows_;
  int64_t blocks_;
  int64_t slices_;
  int64_t score_step_;
  int64_t key_floats_;
  // 0 if the values are not packed.
  int64_t value_floats_;
};

}  // namespace octavo::cpu
