// The product of a 33-bit difference and a 31-bit multiplier, plus the rounding term, can pass
// int64, and AVX2 has no arithmetic 64-bit shift. So the loop computes
//
//   ((x * multiplier + bias) >> shift) + offset
//
// in unsigned words. `bias` holds 2^62, which keeps the sum positive, and the low `shift` bits of
// all constant terms. Their high bits are added after the shift, as part of `offset`.
#include "kernels/cpu/rescale.h"

#include <algorithm>
#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rescale.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The rows of `table` are multiplier, bias, shift, offset, min and max.
template <bool kAdvances>
HWY_INLINE void RescaleLoop(const int32_t* input, const int32_t* addend, size_t count,
                            const int64_t* HWY_RESTRICT table, size_t row_length, int32_t* output) {
  const hn::ScalableTag<int64_t> wide;
  const hn::RebindToUnsigned<decltype(wide)> words;
  const hn::Repartition<int32_t, decltype(wide)> halves;
  const hn::Rebind<int32_t, decltype(wide)> narrow;
  const hn::RebindToUnsigned<decltype(narrow)> narrow_words;
  const size_t lanes = hn::Lanes(wide);

  const auto compute = [&](size_t i, size_t length) HWY_ATTR {
    const auto row = [&](size_t index) HWY_ATTR {
      const int64_t* entry = table + index * row_length;
      return kAdvances ? hn::LoadU(wide, entry + i) : hn::Set(wide, *entry);
    };
    const auto load = [&](const int32_t* from) HWY_ATTR {
      return hn::PromoteTo(wide, length == lanes ? hn::LoadU(narrow, from + i)
                                                 : hn::LoadN(narrow, from + i, length));
    };
    const auto product = hn::MulEven(hn::BitCast(halves, load(input)), hn::BitCast(halves, row(0)));
    const auto shifted =
        hn::Shr(hn::BitCast(words, hn::Add(product, row(1))), hn::BitCast(words, row(2)));
    auto value = hn::Add(hn::BitCast(wide, shifted), row(3));
    if (addend != nullptr) value = hn::Add(value, load(addend));
    value = hn::Min(hn::Max(value, row(4)), row(5));
    return hn::BitCast(narrow, hn::TruncateTo(narrow_words, hn::BitCast(words, value)));
  };
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(compute(i, lanes), narrow, output + i);
  if (i < count) hn::StoreN(compute(i, count - i), narrow, output + i, count - i);
}

void Rescale(const int32_t* input, const int32_t* addend, size_t count, const int64_t* table,
             size_t row_length, bool advances, int32_t* output) {
  if (advances) return RescaleLoop<true>(input, addend, count, table, row_length, output);
  RescaleLoop<false>(input, addend, count, table, row_length, output);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(Rescale);

constexpr int64_t kRows = 6;
// Lets the widest vector start at the last channel.
constexpr int64_t kRowPadding = 7;

}  // namespace

RescaleRule RescaleRule::Scale(double factor, int32_t zero_point) {
  constexpr int64_t kOne = int64_t{1} << 31;
  int exponent = 0;
  int64_t multiplier = std::llround(std::frexp(factor, &exponent) * kOne);
  if (multiplier == kOne) {
    multiplier /= 2;
    ++exponent;
  }
  if (exponent < -31) return {.multiplier = 0};
  if (exponent > 30) return {zero_point, kOne - 1, /*shift=*/1};
  return {zero_point, static_cast<int32_t>(multiplier), 31 - exponent};
}

RescaleRule RescaleRule::Then(int64_t addend, int32_t next_min, int32_t next_max) const {
  const auto next = [&](int32_t bound) {
    return static_cast<int32_t>(std::clamp<int64_t>(bound + addend, next_min, next_max));
  };
  return {zero_point, multiplier, shift, offset + addend, next(min), next(max)};
}

RescaleStage::RescaleStage(std::vector<RescaleRule> rules)
    : rules_(std::move(rules)), row_length_(std::ssize(rules_) + kRowPadding) {
  constexpr int64_t kLift = int64_t{1} << 62;
  table_.resize(kRows * row_length_);
  for (size_t channel = 0; channel < rules_.size(); ++channel) {
    const RescaleRule& rule = rules_[channel];
    const int64_t unit = int64_t{1} << rule.shift;
    const int64_t constant = unit / 2 - int64_t{rule.zero_point} * rule.multiplier;
    const int64_t column[kRows] = {
        rule.multiplier, (constant & (unit - 1)) + kLift,
        rule.shift,      (constant >> rule.shift) - (kLift >> rule.shift) + rule.offset,
        rule.min,        rule.max};
    for (int64_t row = 0; row < kRows; ++row) table_[row * row_length_ + channel] = column[row];
  }
}

void RescaleStage::Apply(const int32_t* input, const int32_t* addend, int64_t count,
                         int64_t channel, bool channel_advances, int32_t* output) const {
  const bool shared = rules_.size() == 1;
  HWY_DYNAMIC_DISPATCH(Rescale)(input, addend, count, table_.data() + (shared ? 0 : channel),
                                row_length_, channel_advances && !shared, output);
}

}  // namespace octavo::cpu
#endif
