// The vector form of kernels/float_epilogue.h.
#if defined(OCTAVO_KERNELS_CPU_FLOAT_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_CPU_FLOAT_EPILOGUE_INL_H
#undef OCTAVO_KERNELS_CPU_FLOAT_EPILOGUE_INL_H
#else
#define OCTAVO_KERNELS_CPU_FLOAT_EPILOGUE_INL_H
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "kernels/cpu/math-inl.h"
#include "kernels/cpu/partial-inl.h"
#include "kernels/float_epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Given NaN, the instructions keep their second operand, so it passes through.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> Clamped(Tag d, hn::Vec<Tag> value, const Clamp& clamp) {
  return hn::Min(hn::Set(d, clamp.max), hn::Max(hn::Set(d, clamp.min), value));
}

// Stores `count` aligned `sums` of one row. They belong at `column` of the tile's bias, and at
// `first` of its residual and output.
template <typename Tag, typename Tile>
HWY_INLINE void FinishRow(Tag d, const Tile& tile, const float* sums, int64_t count, int64_t column,
                          int64_t first) {
  ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
    auto value = hn::Load(d, sums + i);
    if (tile.bias != nullptr) value = hn::Add(value, part.Load(tile.bias + column + i));
    if (tile.epilogue.gelu) value = Gelu(d, value);
    if (tile.residual != nullptr) value = hn::Add(value, part.Load(tile.residual + first + i));
    part.Store(Clamped(d, value, tile.epilogue.clamp), tile.output + first + i);
  });
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
