// Moves blocks of four float vectors to and from 8-bit values. Each loop that uses these treats its
// last, partial block with the same instructions, so a value never depends on where it lies.

#if defined(OCTAVO_KERNELS_CPU_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_BYTES_INL_H
#undef OCTAVO_KERNELS_CPU_BYTES_INL_H
#else
#define OCTAVO_KERNELS_CPU_BYTES_INL_H
#endif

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
    const Clamp range = steps.Then({static_cast<float>(format.min() - format.zero_point),
                                    static_cast<float>(format.max() - format.zero_point)});
    low_ = Splat(range.min);
    high_ = Splat(range.max);
    zero_point_ = hn::Set(ByteTag(), static_cast<uint8_t>(format.zero_point));
  }

  // The steps that Write would keep, as whole floats.
  HWY_INLINE Reals Round(Reals steps) const { return hn::Sub(Shifted(steps), Splat(kRounder)); }

  HWY_INLINE void Write(const RealBlock& steps, uint8_t* bytes) const {
    // Only the low byte of each lane matters, and the zero point wraps it into range.
    const auto low_byte = [&](Reals value) HWY_ATTR {
      return hn::And(hn::BitCast(WholeTag(), Shifted(value)), hn::Set(WholeTag(), 0xFF));
    };
    const hn::Repartition<int16_t, WholeTag> d16;
    const auto first = hn::OrderedDemote2To(d16, low_byte(steps.a), low_byte(steps.b));
    const auto second = hn::OrderedDemote2To(d16, low_byte(steps.c), low_byte(steps.d));
    hn::StoreU(hn::Add(hn::OrderedDemote2To(ByteTag(), first, second), zero_point_), ByteTag(),
               bytes);
  }

 private:
  using ByteTag = hn::Repartition<uint8_t, WholeTag>;

  HWY_INLINE Reals Shifted(Reals steps) const {
    return hn::Add(hn::Min(hn::Max(steps, low_), high_), Splat(kRounder));
  }

  Reals low_;
  Reals high_;
  hn::Vec<ByteTag> zero_point_;
};

// A zero-padded copy of the fewer than kBlockSize elements at the end of an array.
template <typename T>
struct PartialBlock {
  PartialBlock() = default;
  PartialBlock(const void* source, size_t bytes) { std::memcpy(values, source, bytes); }

  T values[kBlockSize] = {};
};

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
