// Turns a few rows of attention's scores into weights, in place.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/matrix_stack.h"

namespace octavo::cpu {

// What happens to each score x before the Softmax, given the stage's value and its mask's element.
enum class ScoreChange : uint8_t {
  // x * value
  kScale,
  // tanh(x)
  kTanh,
  // x + mask, of float32
  kAdd,
  // mask ? x : x + value, of bool
  kAddUnless,
  // mask ? x : value
  kFillUnless,
  // mask ? value : x
  kFillWhere,
  // As its rounding says.
  kRound,
  // The int32 in x's place, times value.
  kConvert,
};

// Quantizing and dequantizing again: to a whole number of steps, from `low` to `high` of them.
struct StepRounding {
  float step = 1;
  float low = 0;
  float high = 0;
};

struct ScoreStage {
  ScoreChange change = ScoreChange::kScale;
  float value = 1;
  const void* mask = nullptr;
  // One matrix for each of the queries'. Its column step is 0 or 1.
  MatrixStack layout;
  StepRounding rounding;
};

// The queries whose weights are zeros, where Softmax gives NaN.
enum class ZeroRows : uint8_t {
  kNone,
  // Those with every score at minus infinity.
  kMasked,
  kAllNan,
};

// Rows have room for a multiple of this many scores.
inline constexpr int64_t kScoreBlock = 16;

struct ScoreRows {
  // Aligned to a cache line, as each row is.
  float* scores = nullptr;
  int64_t rows = 0;
  int64_t keys = 0;
  int64_t row_step = 0;
  // Where the first row lies in the stages' masks.
  int64_t matrix = 0;
  int64_t query = 0;
  // The keys that the first row may see. Each later row may see one more.
  int64_t visible = 0;
};

// Each row becomes its Softmax divided by the factor that this puts in `factors`.
void WeighScores(const ScoreRows& rows, std::span<const ScoreStage> stages, ZeroRows zero_rows,
                 float* factors);

// Rounds the weights that WeighScores left, and makes each row's factor the step. The numbers of
// steps stay in place or, unless that is null, go to `steps` with the same row step.
void RoundWeights(const ScoreRows& rows, const StepRounding& rounding, float* factors,
                  int16_t* steps);

// If they `are_sums`, the values are int32 until then.
void ScaleRows(const float* factors, int64_t rows, int64_t columns, int64_t row_step, bool are_sums,
               float* values);

}  // namespace octavo::cpu
