#include "kernels/cpu/quantize.h"

#include <algorithm>
#include <mutex>

#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantize.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/bytes-inl.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

void Quantize(const float* input, int64_t count, const Quantization& format, uint8_t* output) {
  const Reals scale = Splat(format.scale);
  // A true division, since a reciprocal would move some ties.
  WriteSteps(input, count, format, output, [&](Reals x) HWY_ATTR { return hn::Div(x, scale); });
}

void Dequantize(const uint8_t* input, int64_t count, const Quantization& format, float* output) {
  const StepReader reader(format);
  const Reals scale = Splat(format.scale);
  int64_t i = 0;
  for (; i + kRealLanes <= count; i += kRealLanes) {
    hn::StoreU(hn::Mul(reader.Read(input + i), scale), RealTag(), output + i);
  }
  const uint8_t flip = SignFlip(format.type);
  for (; i < count; ++i) output[i] = format.Dequantize((input[i] ^ flip) - flip);
}

int32_t LeastOfWide(DataType type) { return type == DataType::kInt16 ? INT16_MIN : 0; }

void QuantizeWide(const float* input, int64_t count, const Quantization& format, uint16_t* output) {
  const RealTag d;
  const int32_t least = LeastOfWide(format.type);
  const hn::Rebind<uint16_t, RealTag> halves;
  const Reals scale = Splat(format.scale);
  const Reals low = Splat(static_cast<float>(least - format.zero_point));
  const Reals high = Splat(static_cast<float>(least + UINT16_MAX - format.zero_point));
  const auto zero = hn::Set(WholeTag(), format.zero_point - least);
  const auto flip = hn::Set(halves, static_cast<uint16_t>(least));
  ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
    const Reals steps = hn::Min(hn::Max(hn::Div(part.Load(input + i), scale), low), high);
    const auto values = hn::DemoteTo(halves, hn::Add(hn::NearestInt(steps), zero));
    part.template As<uint16_t>().Store(hn::Xor(values, flip), output + i);
  });
}

void DequantizeWide(const uint16_t* input, int64_t count, const Quantization& format,
                    float* output) {
  const RealTag d;
  const int32_t least = LeastOfWide(format.type);
  const Reals scale = Splat(format.scale);
  const auto zero = hn::Set(WholeTag(), format.zero_point - least);
  const auto flip = hn::Set(WholeTag(), -least);
  ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
    const auto values = hn::PromoteTo(WholeTag(), part.template As<uint16_t>().Load(input + i));
    part.Store(hn::Mul(hn::ConvertTo(d, hn::Sub(hn::Xor(values, flip), zero)), scale), output + i);
  });
}

Clamp FindRange(const float* input, int64_t count) {
  RealBlock low = RealBlock::Of([](int64_t) HWY_ATTR { return Splat(0); });
  RealBlock high = low;
  // Given NaN, the instructions keep their second operand.
  const auto widen = [&](const float* block) HWY_ATTR {
    low = low.Map([&](Reals bound, int64_t i)
                      HWY_ATTR { return hn::Min(hn::LoadU(RealTag(), block + i), bound); });
    high = high.Map([&](Reals bound, int64_t i)
                        HWY_ATTR { return hn::Max(hn::LoadU(RealTag(), block + i), bound); });
  };
  int64_t i = 0;
  for (; i + kBlockSize <= count; i += kBlockSize) widen(input + i);
  if (i < count) widen(PartialBlock<float>(input + i, (count - i) * sizeof(float)).values);
  return {hn::ReduceMin(RealTag(), hn::Min(hn::Min(low.a, low.b), hn::Min(low.c, low.d))),
          hn::ReduceMax(RealTag(), hn::Max(hn::Max(high.a, high.b), hn::Max(high.c, high.d)))};
}

void LookUp(const ByteTable& table, const uint8_t* input, int64_t count, uint8_t* output) {
  int64_t i = 0;
#if HWY_TARGET <= HWY_AVX2
  // A byte shuffle serves sixteen entries, and gives zero for an index with its top bit set. Taking
  // 16 off, with saturation, after each shuffle makes a byte meet every part up to its own, so the
  // parts hold differences that XOR together. Each half of the table has a chain to itself.
  const hn::ScalableTag<int8_t> d;
  const int64_t lanes = hn::Lanes(d);
  int8_t parts[256];
  for (int j = 0; j < 256; ++j) {
    parts[j] = static_cast<int8_t>(j % 128 < 16 ? table[j] : table[j] ^ table[j - 16]);
  }
  for (; i + lanes <= count; i += lanes) {
    auto lower = hn::LoadU(d, reinterpret_cast<const int8_t*>(input + i));
    auto upper = hn::Xor(lower, hn::Set(d, -128));
    auto result = hn::Zero(d);
    HWY_UNROLL(8)
    for (int part = 0; part < 128; part += 16) {
      result = hn::Xor3(result, hn::TableLookupBytesOr0(hn::LoadDup128(d, parts + part), lower),
                        hn::TableLookupBytesOr0(hn::LoadDup128(d, parts + 128 + part), upper));
      lower = hn::SaturatedSub(lower, hn::Set(d, 16));
      upper = hn::SaturatedSub(upper, hn::Set(d, 16));
    }
    hn::StoreU(result, d, reinterpret_cast<int8_t*>(output + i));
  }
#endif
  for (; i < count; ++i) output[i] = table[input[i]];
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

// Elements that are worth waking another thread for.
constexpr int64_t kGrain = 1 << 14;

HWY_EXPORT(Quantize);
HWY_EXPORT(Dequantize);
HWY_EXPORT(QuantizeWide);
HWY_EXPORT(DequantizeWide);
HWY_EXPORT(FindRange);
HWY_EXPORT(LookUp);

void Quantize(const float* input, int64_t count, const Quantization& format, void* output) {
  ParallelFor(count, kGrain, [&](int64_t begin, int64_t end) {
    if (!IsEightBit(format.type)) {
      return HWY_DYNAMIC_DISPATCH(QuantizeWide)(input + begin, end - begin, format,
                                                static_cast<uint16_t*>(output) + begin);
    }
    HWY_DYNAMIC_DISPATCH(Quantize)(input + begin, end - begin, format,
                                   static_cast<uint8_t*>(output) + begin);
  });
}

void Dequantize(const void* input, int64_t count, const Quantization& format, float* output) {
  ParallelFor(count, kGrain, [&](int64_t begin, int64_t end) {
    if (!IsEightBit(format.type)) {
      return HWY_DYNAMIC_DISPATCH(DequantizeWide)(static_cast<const uint16_t*>(input) + begin,
                                                  end - begin, format, output + begin);
    }
    HWY_DYNAMIC_DISPATCH(Dequantize)(static_cast<const uint8_t*>(input) + begin, end - begin,
                                     format, output + begin);
  });
}

Quantization ChooseQuantization(const float* input, int64_t count) {
  std::mutex mutex;
  Clamp range{0, 0};
  ParallelFor(count, kGrain, [&](int64_t begin, int64_t end) {
    const Clamp part = HWY_DYNAMIC_DISPATCH(FindRange)(input + begin, end - begin);
    const std::scoped_lock lock(mutex);
    range = {std::min(range.min, part.min), std::max(range.max, part.max)};
  });
  Quantization format{.scale = range.min == range.max ? 1 : (range.max - range.min) / 255};
  format.zero_point = format.Quantize(-range.min);
  return format;
}

void LookUp(const ByteTable& table, const uint8_t* input, int64_t count, uint8_t* output) {
  ParallelFor(count, kGrain, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(LookUp)(table, input + begin, end - begin, output + begin);
  });
}

}  // namespace octavo::cpu
#endif
