// Attention as one step: what a spelled-out pattern fuses into, and ONNX's Attention runs on.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/op.h"
#include "kernels/cpu/attention.h"

namespace octavo {

// A cpu::ScoreStage whose operand, if it has one, is an input of the node.
struct ScoreStep {
  cpu::ScoreChange change = cpu::ScoreChange::kScale;
  float value = 1;
  // The position of its mask or, for kScale, of a further factor with one element. 0 for neither.
  size_t input = 0;
  bool divides = false;
  cpu::StepRounding rounding;
};

// Each order takes the axes of an operand to [stack..., position, feature].
struct AttentionForm {
  Permutation query_order;
  Permutation key_order;
  Permutation value_order;
  // The reverse: it takes [the queries' stack..., position, feature] to the output, and keeps the
  // last axis.
  Permutation output_order;
  std::vector<ScoreStep> steps;
  cpu::ZeroRows zero_rows = cpu::ZeroRows::kNone;
  cpu::AttentionFormats formats;
};

// Takes queries, keys, values, and then the inputs that the steps name. Each matrix of the keys or
// values serves an equal run of the queries'. Masks broadcast to [the queries' stack..., query,
// key].
OpPtr FusedAttention(AttentionForm form);

// The matrices in a tensor of `shape`, whose axes `order` takes to [stack..., row, column].
cpu::MatrixStack StackOf(const Shape& shape, const Permutation& order);

// The kernel for inputs laid out as FusedAttention's are. `stack` is the queries'.
Kernel AttentionKernel(const cpu::AttentionShape& shape, std::span<const int64_t> stack,
                       std::span<const ScoreStep> steps, const Operands& inputs);

}  // namespace octavo
