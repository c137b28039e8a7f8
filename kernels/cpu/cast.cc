#include "kernels/cpu/cast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/cast.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename From>
void IntegersToFloats(const void* source, float* output, int64_t count) {
  const auto* input = static_cast<const From*>(source);
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto values = hn::LoadU(hn::Rebind<From, decltype(d)>(), input + i);
    if constexpr (sizeof(From) == sizeof(float)) {
      hn::StoreU(hn::ConvertTo(d, values), d, output + i);
    } else {
      const hn::RebindToSigned<decltype(d)> ints;
      hn::StoreU(hn::ConvertTo(d, hn::PromoteTo(ints, values)), d, output + i);
    }
  }
  for (; i < count; ++i) output[i] = static_cast<float>(input[i]);
}

// Images, masks and integer sums. False for any other type.
bool CastCommonToFloat(DataType from, const void* input, float* output, int64_t count) {
  if (from == DataType::kUint8 || from == DataType::kBool) {
    IntegersToFloats<uint8_t>(input, output, count);
  } else if (from == DataType::kInt8) {
    IntegersToFloats<int8_t>(input, output, count);
  } else if (from == DataType::kInt32) {
    IntegersToFloats<int32_t>(input, output, count);
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(CastCommonToFloat);

template <typename To, typename From>
To CastElement(From value) {
  if constexpr (IsFloat(TypeOf<From>()) && IsInteger(TypeOf<To>())) {
    using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
    constexpr Wide kMax = std::numeric_limits<Wide>::max();
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(kMax)) return static_cast<To>(kMax);
    if (value > 0) return static_cast<To>(static_cast<Wide>(value));
    return static_cast<To>(static_cast<int64_t>(std::max(value, -0x1p63)));
  } else {
    return static_cast<To>(value);
  }
}

template <typename From, typename To>
void CastElements(const void* input, void* output, int64_t count) {
  const auto* values = static_cast<const From*>(input);
  std::transform(values, values + count, static_cast<To*>(output),
                 [](From value) { return CastElement<To>(value); });
}

void Widen(DataType from, const void* input, void* output, int64_t count) {
  VisitType(from, [&]<typename From>(From) {
    // Only types narrower than 64 bits come here, and int64 holds all such integers.
    using Wide = std::conditional_t<IsFloat(TypeOf<From>()), double, int64_t>;
    CastElements<From, Wide>(input, output, count);
  });
}

void Narrow(DataType from, const void* input, DataType to, void* output, int64_t count) {
  VisitWideType(from, [&]<typename From>(From) {
    VisitType(to, [&]<typename To>(To) { CastElements<From, To>(input, output, count); });
  });
}

}  // namespace

void Cast(DataType from, const void* input, DataType to, void* output, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(output, input, count * ElementSize(to));
    return;
  }
  if (to == DataType::kFloat32 &&
      HWY_DYNAMIC_DISPATCH(CastCommonToFloat)(from, input, static_cast<float*>(output), count)) {
    return;
  }
  if (from == WideType(from)) return Narrow(from, input, to, output, count);
  if (to == WideType(from)) return Widen(from, input, output, count);
  alignas(double) std::array<std::byte, kWideChunk * sizeof(double)> wide;
  for (int64_t done = 0; done < count; done += kWideChunk) {
    const int64_t size = std::min(kWideChunk, count - done);
    Widen(from, static_cast<const std::byte*>(input) + done * ElementSize(from), wide.data(), size);
    Narrow(from, wide.data(), to, static_cast<std::byte*>(output) + done * ElementSize(to), size);
  }
}

}  // namespace octavo::cpu
#endif
