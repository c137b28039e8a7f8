// Moves blocks of four float vectors to and from 8-bit values. Each loop that uses these treats its
// last, partial block with the same instructions, so a value never depends on where it lies.

#if defined(OCTAVO_KERNELS_CPU_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_BYTES_INL_H
#undef OCTAVO_KERNELS_CPU_BYTES_INL_H
#else
#define OCTAVO_KERNELS_CPU_BYTES_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "hwy/highway.h"
#include "kernels/quantization.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using RealTag = hn::ScalableTag<float>;
using WholeTag = hn::RebindToSigned<RealTag>;
using Reals = hn::Vec<RealTag>;

inline constexpr int64_t kRealLanes = hn::MaxLanes(RealTag());
inline constexpr int64_t kBlockSize = 4 * kRealLanes;

// Adding this to a float below 2^22 rounds it to an integer, ties to even, in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

HWY_INLINE Reals Splat(float value) { return hn::Set(RealTag(), value); }

struct RealBlock {
  Reals a, b, c, d;

  // Each vector from make(offset of its first element).
  template <typename Make>
  static HWY_INLINE RealBlock Of(const Make& make) {
    return {make(0), make(kRealLanes), make(2 * kRealLanes), make(3 * kRealLanes)};
  }
  // Each vector from change(vector, offset).
  template <typename Change>
  HWY_INLINE RealBlock Map(const Change& change) const {
    return {change(a, 0), change(b, kRealLanes), change(c, 2 * kRealLanes),
            change(d, 3 * kRealLanes)};
  }
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) const {
    visit(a, 0), visit(b, kRealLanes), visit(c, 2 * kRealLanes), visit(d, 3 * kRealLanes);
  }
};

// Reads value - zero_point, which is exact.
class StepReader {
 public:
  explicit StepReader(const Quantization& format)
      : flip_(hn::Set(WholeTag(), SignFlip(format.type) | std::bit_cast<int32_t>(kRounder))),
        zero_(Splat(kRounder + static_cast<float>(format.zero_point - format.min()))) {}

  HWY_INLINE Reals Read(const uint8_t* bytes) const {
    const auto wide = hn::PromoteTo(WholeTag(), hn::LoadU(hn::Rebind<uint8_t, WholeTag>(), bytes));
    return hn::Sub(hn::BitCast(RealTag(), hn::Xor(wide, flip_)), zero_);
  }

 private:
  hn::Vec<WholeTag> flip_;
  Reals zero_;
};

// Clamps a count of steps, rounds it, and adds the zero point. NaN gives the lowest value.
class StepWriter {
 public:
  explicit StepWriter(const Quantization& format, const Clamp& steps = {}) {
    const int32_t zero = format.zero_point - format.min();
    const Clamp range = steps.Then({static_cast<float>(-zero), static_cast<float>(255 - zero)});
    low_ = Splat(range.min);
    high_ = Splat(range.max);
    origin_ = hn::Set(WholeTag(), std::bit_cast<int32_t>(kRounder) - zero);
    highest_ = hn::Set(ByteTag(), std::bit_cast<int32_t>(range.max + kRounder) + zero);
    flip_ = hn::Set(ByteTag(), SignFlip(format.type));

    // Packing shuffles groups of four lanes. Packing their numbers shows how to put them back.
    const auto groups = [](int first) HWY_ATTR {
      return hn::ShiftRight<2>(hn::Iota(WholeTag(), first * kRealLanes));
    };
    uint8_t packed[kBlockSize];
    hn::StoreU(Pack(groups(0), groups(1), groups(2), groups(3)), ByteTag(), packed);
    int32_t places[kRealLanes];
    for (int i = 0; i < kRealLanes; ++i) places[packed[4 * i]] = i;
    order_ = hn::SetTableIndices(WholeTag(), places);
  }

  // The steps that Write would keep, as whole floats.
  HWY_INLINE Reals Round(Reals steps) const {
    const Reals clamped = hn::Min(hn::Max(steps, low_), high_);
    return hn::Sub(hn::Add(clamped, Splat(kRounder)), Splat(kRounder));
  }

  HWY_INLINE void Write(const RealBlock& steps, uint8_t* bytes) const {
    // A float's bits grow with it, so one too large to round this way still saturates.
    const auto whole = [&](Reals value) HWY_ATTR {
      const Reals rounded = hn::Add(hn::Max(value, low_), Splat(kRounder));
      return hn::Sub(hn::BitCast(WholeTag(), rounded), origin_);
    };
    const auto packed = Pack(whole(steps.a), whole(steps.b), whole(steps.c), whole(steps.d));
    const auto ordered = hn::TableLookupLanes(hn::BitCast(WholeTag(), packed), order_);
    hn::StoreU(hn::Xor(hn::Min(hn::BitCast(ByteTag(), ordered), highest_), flip_), ByteTag(),
               bytes);
  }

 private:
  using ByteTag = hn::Repartition<uint8_t, WholeTag>;
  using Wholes = hn::Vec<WholeTag>;

  static HWY_INLINE hn::Vec<ByteTag> Pack(Wholes a, Wholes b, Wholes c, Wholes d) {
    const hn::Repartition<int16_t, WholeTag> d16;
    return hn::ReorderDemote2To(ByteTag(), hn::ReorderDemote2To(d16, a, b),
                                hn::ReorderDemote2To(d16, c, d));
  }

  Reals low_;
  Reals high_;
  Wholes origin_;
  hn::Vec<ByteTag> highest_;
  hn::Vec<ByteTag> flip_;
  decltype(hn::IndicesFromVec(WholeTag(), Wholes())) order_;
};

// A zero-padded copy of the fewer than kBlockSize elements at the end of an array.
template <typename T>
struct PartialBlock {
  PartialBlock() = default;
  PartialBlock(const void* source, size_t bytes) { std::memcpy(values, source, bytes); }

  T values[kBlockSize] = {};
};

// Quantizes `count` floats, each vector of which is to_steps(vector) steps from the zero point.
template <typename ToSteps>
HWY_INLINE void WriteSteps(const float* input, int64_t count, const Quantization& format,
                           uint8_t* output, const ToSteps& to_steps) {
  const StepWriter writer(format);
  const auto convert = [&](const float* from, uint8_t* to) HWY_ATTR {
    writer.Write(
        RealBlock::Of([&](int64_t i) HWY_ATTR { return to_steps(hn::LoadU(RealTag(), from + i)); }),
        to);
  };
  int64_t i = 0;
  for (; i + kBlockSize <= count; i += kBlockSize) convert(input + i, output + i);
  if (i == count) return;
  PartialBlock<uint8_t> last;
  convert(PartialBlock<float>(input + i, (count - i) * sizeof(float)).values, last.values);
  std::copy_n(last.values, count - i, output + i);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
