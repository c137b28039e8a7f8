#include "kernels/cpu/affine.h"

#include <algorithm>
#include <initializer_list>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/affine.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
using Floats = hn::Rebind<float, Doubles>;
using Integers = hn::Rebind<int32_t, Doubles>;

// Sets output[i] = compute(input[i], exact, single), where the last two read the element's entry in
// a row of the table, as float64 and as float32.
template <typename From, typename To, typename Compute>
HWY_INLINE void MapWithRules(From from, const hn::TFromD<From>* input, size_t count,
                             const RuleTable& rules, To to, hn::TFromD<To>* HWY_RESTRICT output,
                             Compute compute) {
  const size_t lanes = hn::Lanes(from);
  const double* HWY_RESTRICT entries = rules.entries;
  const int64_t channels = rules.channels;
  const auto map = [&](auto read) HWY_ATTR {
    const auto step = [&](auto values, size_t i, size_t length) HWY_ATTR {
      const auto exact = [&](int row)
                             HWY_ATTR { return read(entries + row * channels, i, length); };
      const auto single = [&](int row) HWY_ATTR { return hn::DemoteTo(Floats(), exact(row)); };
      return compute(values, exact, single);
    };
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(step(hn::LoadU(from, input + i), i, lanes), to, output + i);
    }
    const size_t rest = count - i;
    if (rest > 0) hn::StoreN(step(hn::LoadN(from, input + i, rest), i, rest), to, output + i, rest);
  };
  if (rules.channel_advances) {
    map([&](const double* row, size_t i, size_t length) HWY_ATTR {
      return length == lanes ? hn::LoadU(Doubles(), row + i)
                             : hn::LoadN(Doubles(), row + i, length);
    });
  } else {
    map([](const double* row, size_t, size_t) HWY_ATTR { return hn::Set(Doubles(), *row); });
  }
}

HWY_INLINE hn::Vec<Floats> RoundAs(Rounding rounding, hn::Vec<Floats> value) {
  if (rounding == Rounding::kDown) return hn::Floor(value);
  if (rounding == Rounding::kHalfEven) return hn::Round(value);
  // Adding a whole half would carry the float just below 0.5 up to 1.
  return hn::Trunc(hn::Add(value, hn::CopySign(hn::Set(Floats(), 0x1.fffffep-2F), value)));
}

void AffineQuantizeLoop(const float* input, size_t count, const RuleTable& rules, Rounding rounding,
                        int32_t* output) {
  // Comparisons, because Min and Max leave their result for NaN open.
  const auto quantize = [&](auto value, auto exact, auto single) HWY_ATTR {
    value = hn::IfThenElse(hn::Lt(value, single(0)), single(0), value);
    value = hn::IfThenElse(hn::Gt(value, single(1)), single(1), value);
    value = RoundAs(rounding, hn::Add(hn::Mul(hn::Sub(value, single(2)), single(3)), single(4)));
    auto integer = hn::Add(hn::PromoteTo(Doubles(), value), exact(5));
    integer = hn::IfThenElse(hn::Gt(integer, exact(6)), integer, exact(6));
    return hn::DemoteInRangeTo(Integers(), hn::Min(integer, exact(7)));
  };
  MapWithRules(Floats(), input, count, rules, Integers(), output, quantize);
}

void AffineDequantizeLoop(const int32_t* input, size_t count, const RuleTable& rules,
                          float* output) {
  const auto dequantize = [](auto value, auto exact, auto single) HWY_ATTR {
    const auto centred = hn::DemoteTo(Floats(), hn::Sub(hn::PromoteTo(Doubles(), value), exact(0)));
    return hn::Add(hn::Mul(centred, single(1)), single(2));
  };
  MapWithRules(Integers(), input, count, rules, Floats(), output, dequantize);
}

// The compiler vectorizes these two for each target.
void WidenIntegersLoop(const void* input, DataType type, size_t count,
                       int32_t* HWY_RESTRICT output) {
  const auto widen = [&]<typename T>(const T* values) HWY_ATTR {
    for (size_t i = 0; i < count; ++i) output[i] = values[i];
  };
  if (type == DataType::kInt8) return widen(static_cast<const int8_t*>(input));
  if (type == DataType::kUint8) return widen(static_cast<const uint8_t*>(input));
  if (type == DataType::kInt16) return widen(static_cast<const int16_t*>(input));
  if (type == DataType::kUint16) return widen(static_cast<const uint16_t*>(input));
  widen(static_cast<const int32_t*>(input));
}

void NarrowIntegersLoop(const int32_t* HWY_RESTRICT input, size_t count, size_t size,
                        void* output) {
  const auto narrow = [&]<typename T>(T* values) HWY_ATTR {
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(input[i]);
  };
  if (size == 1) return narrow(static_cast<uint8_t*>(output));
  if (size == 2) return narrow(static_cast<uint16_t*>(output));
  narrow(static_cast<int32_t*>(output));
}

bool ExtendRangeLoop(const float* input, size_t count, float& least, float& greatest) {
  const hn::ScalableTag<float> d;
  const auto filler = hn::Set(d, least);
  auto low = filler;
  auto high = hn::Set(d, greatest);
  auto finite = hn::IsFinite(filler);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto values = hn::LoadNOr(filler, d, input + i, count - i);
    low = hn::Min(low, values);
    high = hn::Max(high, values);
    finite = hn::And(finite, hn::IsFinite(values));
  }
  least = hn::ReduceMin(d, low);
  greatest = hn::ReduceMax(d, high);
  return hn::AllTrue(d, finite);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(AffineQuantizeLoop);
HWY_EXPORT(AffineDequantizeLoop);
HWY_EXPORT(WidenIntegersLoop);
HWY_EXPORT(NarrowIntegersLoop);
HWY_EXPORT(ExtendRangeLoop);

void StoreColumn(std::initializer_list<double> fields, double* entry, int64_t channels) {
  for (size_t row = 0; row < fields.size(); ++row) entry[row * channels] = fields.begin()[row];
}

}  // namespace

void QuantizeRule::Store(double* table, int64_t channels, int64_t channel) const {
  StoreColumn({least, greatest, origin, scale, bias, zero_point, static_cast<double>(min),
               static_cast<double>(max)},
              table + channel, channels);
}

void DequantizeRule::Store(double* table, int64_t channels, int64_t channel) const {
  StoreColumn({static_cast<double>(zero_point), scale, bias}, table + channel, channels);
}

void AffineQuantize(const float* input, int64_t count, const RuleTable& rules, Rounding rounding,
                    int32_t* output) {
  HWY_DYNAMIC_DISPATCH(AffineQuantizeLoop)(input, count, rules, rounding, output);
}

void AffineDequantize(const int32_t* input, int64_t count, const RuleTable& rules, float* output) {
  HWY_DYNAMIC_DISPATCH(AffineDequantizeLoop)(input, count, rules, output);
}

void WidenIntegers(const void* input, DataType type, int64_t count, int32_t* output) {
  HWY_DYNAMIC_DISPATCH(WidenIntegersLoop)(input, type, count, output);
}

void NarrowIntegers(const int32_t* input, int64_t count, DataType type, void* output) {
  HWY_DYNAMIC_DISPATCH(NarrowIntegersLoop)(input, count, ElementSize(type), output);
}

bool ExtendRange(const float* input, int64_t count, float& least, float& greatest) {
  return HWY_DYNAMIC_DISPATCH(ExtendRangeLoop)(input, count, least, greatest);
}

}  // namespace octavo::cpu
#endif
