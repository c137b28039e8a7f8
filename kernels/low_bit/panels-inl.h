// What the float and the int8 loops share.
#if defined(OCTAVO_KERNELS_LOW_BIT_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_LOW_BIT_PANELS_INL_H
#undef OCTAVO_KERNELS_LOW_BIT_PANELS_INL_H
#else
#define OCTAVO_KERNELS_LOW_BIT_PANELS_INL_H
#endif

#include <cstdint>
#include <type_traits>
#include <utility>

#include "hwy/highway.h"
#include "kernels/cpu/float_epilogue-inl.h"
#include "kernels/low_bit/panels.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::low_bit::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
using WordTag = hn::RebindToUnsigned<FloatTag>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Words = hn::Vec<WordTag>;

inline constexpr int64_t kLanes = hn::MaxLanes(FloatTag());
inline constexpr int kPanelVectors = kPanelWidth / kLanes;

template <typename Body, int... kIndex>
HWY_INLINE void Unroll(const Body& body, std::integer_sequence<int, kIndex...> /*indices*/) {
  (body(std::integral_constant<int, kIndex>()), ...);
}

// Calls body(index) with each index as a constant, so that arrays of vectors stay in registers.
template <int kCount, typename Body>
HWY_INLINE void Unroll(const Body& body) {
  Unroll(body, std::make_integer_sequence<int, kCount>());
}

HWY_INLINE Floats LoadFloats(const uint32_t* words) {
  return hn::BitCast(FloatTag(), hn::LoadU(WordTag(), words));
}

// With so few rows that memory sets the pace, a loop calls this for each row of words that it
// reads.
HWY_INLINE void PrefetchAhead(const uint32_t* words) {
  constexpr uintptr_t kDistance = 4096;
  for (const uintptr_t line : {0, 64}) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(words) + kDistance + line;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a hint, which may lie past the weights.
    __builtin_prefetch(reinterpret_cast<const void*>(address));
  }
}

// Stores the tile's `sums`, whose rows are kPanelWidth apart.
HWY_INLINE void FinishTile(const PanelTile& tile, const float* sums) {
  for (int64_t row = 0; row < tile.rows; ++row, sums += kPanelWidth) {
    cpu::HWY_NAMESPACE::FinishRow(FloatTag(), tile, sums, tile.columns, 0,
                                  row * tile.format->columns);
  }
}

}  // namespace octavo::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
