#include "kernels/cpu/attention_scores.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention_scores.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/bytes-inl.h"
#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/ordered_sum-inl.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

using Scores = hn::Vec<OrderedTag>;
constexpr int64_t kScoreLanes = hn::MaxLanes(OrderedTag());
constexpr float kHidden = -std::numeric_limits<float>::infinity();
static_assert(kScoreBlock == kPartialSums);

// Replaces each vector of scores with change(scores, row, key, part).
template <typename Change>
HWY_INLINE void MapScores(const ScoreRows rows, const Change& change) {
  const OrderedTag d;
  for (int64_t row = 0; row < rows.rows; ++row) {
    float* scores = rows.scores + row * rows.row_step;
    ForEachPart(d, rows.keys, [&](int64_t key, auto part) HWY_ATTR {
      hn::Store(change(hn::Load(d, scores + key), row, key, part), d, scores + key);
    });
  }
}

void AddMask(const ScoreRows& rows, const ScoreStage& stage, float scale) {
  const OrderedTag d;
  const auto* mask =
      static_cast<const float*>(stage.mask) + stage.layout.Offset(rows.matrix, rows.query);
  const int64_t row_step = stage.layout.row_step;
  const bool repeats = stage.layout.column_step == 0;
  MapScores(rows, [=](Scores x, int64_t row, int64_t key, auto part) HWY_ATTR {
    const float* from = mask + row * row_step;
    return hn::Add(hn::Mul(x, hn::Set(d, scale)),
                   repeats ? hn::Set(d, *from) : part.Load(from + key));
  });
}

void ApplyCondition(const ScoreRows& rows, const ScoreStage& stage) {
  const OrderedTag d;
  const hn::RebindToSigned<OrderedTag> ints;
  const auto* mask =
      static_cast<const uint8_t*>(stage.mask) + stage.layout.Offset(rows.matrix, rows.query);
  const int64_t row_step = stage.layout.row_step;
  const bool repeats = stage.layout.column_step == 0;
  const ScoreChange change = stage.change;
  const Scores value = hn::Set(d, stage.value);
  MapScores(rows, [=](Scores x, int64_t row, int64_t key, auto part) HWY_ATTR {
    const uint8_t* from = mask + row * row_step;
    const auto flags = repeats ? hn::Set(ints, *from)
                               : hn::PromoteTo(ints, part.template As<uint8_t>().Load(from + key));
    const auto is_false = hn::RebindMask(d, hn::Eq(flags, hn::Zero(ints)));
    if (change == ScoreChange::kFillWhere) return hn::IfThenElse(is_false, x, value);
    return hn::IfThenElse(is_false, change == ScoreChange::kAddUnless ? hn::Add(x, value) : value,
                          x);
  });
}

HWY_INLINE Scores FromSums(Scores sums) {
  return hn::ConvertTo(OrderedTag(), hn::BitCast(hn::RebindToSigned<OrderedTag>(), sums));
}

// NaN gives the least, as in QuantizeLinear.
HWY_INLINE Scores WholeSteps(Scores steps, const StepRounding& rounding) {
  const OrderedTag d;
  const Scores rounder = hn::Set(d, kRounder);
  const Scores held = hn::Min(hn::Max(steps, hn::Set(d, rounding.low)), hn::Set(d, rounding.high));
  return hn::Sub(hn::Add(held, rounder), rounder);
}

void ApplyStages(const ScoreRows& rows, std::span<const ScoreStage> stages) {
  const OrderedTag d;
  for (size_t i = 0; i < stages.size(); ++i) {
    const ScoreStage& stage = stages[i];
    if (stage.change == ScoreChange::kAdd) {
      AddMask(rows, stage, 1);
    } else if (stage.change == ScoreChange::kTanh) {
      MapScores(rows, [=](Scores x, int64_t, int64_t, auto) HWY_ATTR { return Tanh(d, x); });
    } else if (stage.change == ScoreChange::kConvert) {
      const Scores scale = hn::Set(d, stage.value);
      MapScores(rows, [=](Scores x, int64_t, int64_t, auto)
                          HWY_ATTR { return hn::Mul(FromSums(x), scale); });
    } else if (stage.change == ScoreChange::kRound) {
      const StepRounding rounding = stage.rounding;
      const Scores per_step = hn::Set(d, 1 / rounding.step);
      MapScores(rows, [=](Scores x, int64_t, int64_t, auto) HWY_ATTR {
        return hn::Mul(WholeSteps(hn::Mul(x, per_step), rounding), hn::Set(d, rounding.step));
      });
    } else if (stage.change != ScoreChange::kScale) {
      ApplyCondition(rows, stage);
    } else if (i + 1 < stages.size() && stages[i + 1].change == ScoreChange::kAdd) {
      AddMask(rows, stages[++i], stage.value);
    } else {
      const Scores scale = hn::Set(d, stage.value);
      MapScores(rows, [=](Scores x, int64_t, int64_t, auto) HWY_ATTR { return hn::Mul(x, scale); });
    }
  }
}

// Hides the scores from `visible` to `size`, and returns the greatest of the others.
HWY_INLINE float HideAndFindMost(float* scores, int64_t visible, int64_t size) {
  const OrderedTag d;
  const Scores hidden = hn::Set(d, kHidden);
  Scores most = hidden;
  int64_t key = 0;
  for (; key + kScoreLanes <= visible; key += kScoreLanes)
    most = hn::Max(most, hn::Load(d, scores + key));
  for (; key < size; key += kScoreLanes) {
    const auto shown = hn::FirstN(d, std::max<int64_t>(visible - key, 0));
    const Scores x = hn::IfThenElse(shown, hn::Load(d, scores + key), hidden);
    hn::Store(x, d, scores + key);
    most = hn::Max(most, x);
  }
  return hn::ReduceMax(d, most);
}

// Each step takes all the rows in turn, so that short rows do not wait for their reductions.
void WeighScoreRows(const ScoreRows& rows, std::span<const ScoreStage> stages, ZeroRows zero_rows,
                    float* factors) {
  const OrderedTag d;
  const int64_t size = (rows.keys + kScoreBlock - 1) / kScoreBlock * kScoreBlock;
  ApplyStages(rows, stages);
  for (int64_t row = 0; row < rows.rows; ++row) {
    const float most = HideAndFindMost(rows.scores + row * rows.row_step,
                                       std::min(rows.visible + row, rows.keys), size);
    factors[row] = zero_rows == ZeroRows::kMasked && most == kHidden ? 0 : most;
  }
  for (int64_t row = 0; row < rows.rows; ++row) {
    float* scores = rows.scores + row * rows.row_step;
    const Scores most = hn::Set(d, factors[row]);
    const float sum = OrderedSum</*kWholeBlocks=*/true>(size, [=](int64_t key, auto) HWY_ATTR {
      const Scores power = BoundedExp(d, hn::Sub(hn::Load(d, scores + key), most));
      hn::Store(power, d, scores + key);
      return power;
    });
    const bool is_dropped = zero_rows == ZeroRows::kAllNan && std::isnan(sum);
    if (is_dropped) std::fill_n(scores, size, 0.0F);
    factors[row] = sum == 0 || is_dropped ? 1 : 1 / sum;
  }
}

void RoundEachWeight(const ScoreRows& rows, const StepRounding rounding, float* factors,
                     int16_t* steps) {
  const OrderedTag d;
  const hn::Rebind<int16_t, OrderedTag> halves;
  const int64_t size = (rows.keys + kScoreBlock - 1) / kScoreBlock * kScoreBlock;
  for (int64_t row = 0; row < rows.rows; ++row) {
    float* scores = rows.scores + row * rows.row_step;
    const Scores per_step = hn::Set(d, factors[row] / rounding.step);
    factors[row] = rounding.step;
    for (int64_t key = 0; key < size; key += kScoreLanes) {
      const Scores whole = WholeSteps(hn::Mul(hn::Load(d, scores + key), per_step), rounding);
      if (steps == nullptr) {
        hn::Store(whole, d, scores + key);
      } else {
        const auto wide = hn::ConvertInRangeTo(hn::RebindToSigned<OrderedTag>(), whole);
        hn::StoreU(hn::DemoteTo(halves, wide), halves, steps + row * rows.row_step + key);
      }
    }
  }
}

void ScaleEachRow(const float* factors, int64_t rows, int64_t columns, int64_t row_step,
                  bool are_sums, float* values) {
  const OrderedTag d;
  for (int64_t row = 0; row < rows; ++row, values += row_step) {
    const Scores factor = hn::Set(d, factors[row]);
    ForEachPart(d, columns, [=](int64_t i, auto part) HWY_ATTR {
      const Scores x = part.Load(values + i);
      part.Store(hn::Mul(are_sums ? FromSums(x) : x, factor), values + i);
    });
  }
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(WeighScoreRows);
HWY_EXPORT(RoundEachWeight);
HWY_EXPORT(ScaleEachRow);

void WeighScores(const ScoreRows& rows, std::span<const ScoreStage> stages, ZeroRows zero_rows,
                 float* factors) {
  HWY_DYNAMIC_DISPATCH(WeighScoreRows)(rows, stages, zero_rows, factors);
}

void RoundWeights(const ScoreRows& rows, const StepRounding& rounding, float* factors,
                  int16_t* steps) {
  HWY_DYNAMIC_DISPATCH(RoundEachWeight)(rows, rounding, factors, steps);
}

void ScaleRows(const float* factors, int64_t rows, int64_t columns, int64_t row_step, bool are_sums,
               float* values) {
  HWY_DYNAMIC_DISPATCH(ScaleEachRow)(factors, rows, columns, row_step, are_sums, values);
}

}  // namespace octavo::cpu
#endif
