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
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace {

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

void HalvesToFloats(const hwy::float16_t* input, float* output, int64_t count) {
  const hn::ScalableTag<float> d;
  ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
    part.Store(hn::PromoteTo(d, part.template As<hwy::float16_t>().Load(input + i)), output + i);
  });
}

// Only where the CPU has an instruction for it, since Highway's stand-in mishandles infinities.
constexpr bool kConvertsHalves = HWY_TARGET <= HWY_AVX2;

bool CastFloatToHalf(const float* input, void* output, int64_t count) {
  if (!kConvertsHalves) return false;
  const hn::ScalableTag<float> d;
  const hn::Rebind<hwy::float16_t, decltype(d)> halves;
  ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
    part.template As<hwy::float16_t>().Store(hn::DemoteTo(halves, part.Load(input + i)),
                                             static_cast<hwy::float16_t*>(output) + i);
  });
  return true;
}

// Images, masks, integer sums and 16-bit floats. False for any other type.
bool CastCommonToFloat(DataType from, const void* input, float* output, int64_t count) {
  if (from == DataType::kUint8 || from == DataType::kBool) {
    IntegersToFloats<uint8_t>(input, output, count);
  } else if (from == DataType::kInt8) {
    IntegersToFloats<int8_t>(input, output, count);
  } else if (from == DataType::kInt32) {
    IntegersToFloats<int32_t>(input, output, count);
  } else if (from == DataType::kFloat16 && kConvertsHalves) {
    HalvesToFloats(static_cast<const hwy::float16_t*>(input), output, count);
  } else if (from == DataType::kBfloat16) {
    std::copy_n(static_cast<const Bfloat16*>(input), count, output);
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
HWY_EXPORT(CastFloatToHalf);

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
  if (from == DataType::kFloat32 && to == DataType::kFloat16 &&
      HWY_DYNAMIC_DISPATCH(CastFloatToHalf)(static_cast<const float*>(input), output, count)) {
    return;
  }
  if (from == DataType::kFloat32 && to == DataType::kBfloat16) {
    return CastElements<float, Bfloat16>(input, output, count);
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
