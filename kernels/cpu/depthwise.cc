#include "kernels/cpu/depthwise.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/bands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// Wider vectors would waste lanes on the channel counts that these layers have.
using InputTag = hn::CappedTag<int16_t, 16>;
constexpr int64_t kBlock = hn::MaxLanes(InputTag());

// [block of channels, pair of taps, 2 * kBlock], each pair interleaved as the inputs will be.
AlignedBuffer PackDepthwise(const ProductShape& tile, const WeightRows& weights) {
  const InputTag d;
  const int64_t channels = tile.groups;
  const int64_t taps = tile.window.taps();
  AlignedBuffer packed(RoundUp(channels, kBlock) * RoundUp(taps, 2) * sizeof(int16_t));
  int16_t* out = packed.data<int16_t>();
  for (int64_t first = 0; first < channels; first += kBlock) {
    const auto load = [&](int64_t tap) HWY_ATTR {
      int16_t values[kBlock] = {};
      for (int64_t c = first; tap < taps && c < std::min(first + kBlock, channels); ++c) {
        const int32_t zero = weights.zero_points.empty() ? 0 : weights.zero_points[c];
        values[c - first] = static_cast<int16_t>(weights.rows[tap * channels + c] - zero);
      }
      return hn::LoadU(d, values);
    };
    for (int64_t tap = 0; tap < taps; tap += 2, out += 2 * kBlock) {
      hn::Store(hn::InterleaveLower(d, load(tap), load(tap + 1)), d, out);
      hn::Store(hn::InterleaveUpper(d, load(tap), load(tap + 1)), d, out + kBlock);
    }
  }
  return packed;
}

void MultiplyChannels(const int16_t* input, std::span<const int32_t> origins,
                      std::span<const int32_t> taps, int64_t channels,
                      const int16_t* HWY_RESTRICT packed, int32_t* HWY_RESTRICT sums) {
  const InputTag d;
  const hn::Repartition<int32_t, InputTag> d32;
  const int64_t pairs = std::ssize(taps) / 2;
  // A partial block runs on into the next position, so it goes first and is then overwritten.
  for (int64_t first = RoundUp(channels, kBlock) - kBlock; first >= 0; first -= kBlock) {
    const int16_t* weights = packed + first * 2 * pairs;
    int32_t* out = sums + first;
    for (const int32_t origin : origins) {
      const int16_t* pixel = input + origin + first;
      auto lower = hn::Zero(d32);
      auto upper = hn::Zero(d32);
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const auto a = hn::LoadU(d, pixel + taps[2 * pair]);
        const auto b = hn::LoadU(d, pixel + taps[2 * pair + 1]);
        const int16_t* w = weights + pair * 2 * kBlock;
        lower = hn::Add(lower,
                        hn::WidenMulPairwiseAdd(d32, hn::InterleaveLower(d, a, b), hn::Load(d, w)));
        upper = hn::Add(upper, hn::WidenMulPairwiseAdd(d32, hn::InterleaveUpper(d, a, b),
                                                       hn::Load(d, w + kBlock)));
      }
      // Interleaving works within each 128 bits.
      hn::StoreU(kBlock == 8 ? lower : hn::ConcatLowerLower(d32, upper, lower), d32, out);
      hn::StoreU(kBlock == 8 ? upper : hn::ConcatUpperUpper(d32, upper, lower), d32,
                 out + kBlock / 2);
      out += channels;
    }
  }
}

void DepthwiseProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                      int32_t* sums) {
  thread_local AlignedBuffer wide;
  thread_local std::vector<int32_t> origins;
  thread_local std::vector<int32_t> taps;
  wide.Reserve(2 * tile.input_count() + kSlack);
  Widen(input, tile.input_count(), wide.data<int16_t>());
  FindOrigins(tile, origins);
  FindTapOffsets(tile, taps);
  if (taps.size() % 2 != 0) taps.push_back(taps.back());
  // Few enough positions that their inputs stay in the first-level cache between blocks.
  const size_t step = std::clamp<int64_t>(1536 / tile.groups, 7, 32);
  for (size_t first = 0; first < origins.size(); first += step) {
    MultiplyChannels(wide.data<int16_t>(),
                     std::span(origins).subspan(first, std::min(step, origins.size() - first)),
                     taps, tile.groups, packed.data<int16_t>(), sums + first * tile.groups);
  }
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(PackDepthwise);
HWY_EXPORT(DepthwiseProduct);

AlignedBuffer PackDepthwise(const ProductShape& tile, const WeightRows& weights) {
  return HWY_DYNAMIC_DISPATCH(PackDepthwise)(tile, weights);
}

void DepthwiseProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                      int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(DepthwiseProduct)(tile, input, packed, sums);
}

}  // namespace octavo::cpu
#endif
