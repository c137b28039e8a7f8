// Depthwise convolution straight from bytes, for windows as small as 3×3.
//
// Exact: each weight is 16 * high + low, with both parts within ±8. Sixteen bytes times such parts
// fit int16, so the two totals build up in twice as many lanes as int32 would allow, and only they
// are widened.

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/product/gather.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/dwconv_u8s4.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Wider vectors would waste lanes on the channel counts that these layers have.
using ByteTag = hn::CappedTag<uint8_t, 32>;
using NibbleTag = hn::RebindToSigned<ByteTag>;
using TotalTag = hn::Repartition<int16_t, ByteTag>;
using WideTag = hn::Repartition<int32_t, ByteTag>;
constexpr int64_t kChannels = hn::MaxLanes(ByteTag());
constexpr int kPairs = 5;
constexpr int64_t kBlockBytes = kPairs * 4 * kChannels;

// With a stride of 1 a line of outputs reads its inputs in one piece, so a block may reach over
// from one position into the next. This many channels then pass before the blocks repeat. 0 if each
// position begins a block.
int64_t FindPeriod(const ProductShape& tile) {
  const int64_t period = std::lcm(tile.groups, kChannels);
  const WindowAxis& width = tile.window.axes[2];
  return width.stride == 1 && width.kernel > 1 && period <= 4 * tile.groups && tile.groups < 256
             ? period
             : 0;
}

// [block of channels, pair of taps, high or low, 2 * kChannels], interleaved as the inputs will be.
AlignedBuffer PackNibbles(const ProductShape& tile, const int8_t* rows) {
  const NibbleTag d;
  const int64_t channels = tile.groups;
  const int64_t count = std::max(FindPeriod(tile), channels);
  AlignedBuffer packed(CeilDiv(count, kChannels) * kBlockBytes);
  int8_t* out = packed.data<int8_t>();
  for (int64_t first = 0; first < count; first += kChannels) {
    const auto load = [&](int64_t tap, bool high) HWY_ATTR {
      int8_t parts[kChannels] = {};
      const int64_t end = tap < tile.window.taps() ? std::min(first + kChannels, count) : 0;
      for (int64_t c = first; c < end; ++c) {
        const int weight = rows[tap * channels + c % channels];
        const int sixteens = (weight + 8) >> 4;
        parts[c - first] = static_cast<int8_t>(high ? sixteens : weight - 16 * sixteens);
      }
      return hn::LoadU(d, parts);
    };
    for (int tap = 0; tap < 2 * kPairs; tap += 2) {
      for (const bool high : {true, false}) {
        hn::Store(hn::InterleaveLower(d, load(tap, high), load(tap + 1, high)), d, out);
        hn::Store(hn::InterleaveUpper(d, load(tap, high), load(tap + 1, high)), d, out + kChannels);
        out += 2 * kChannels;
      }
    }
  }
  return packed;
}

// Interleaving works within each 128 bits, so these hold the first or the last eight of each.
HWY_INLINE void StoreSums(hn::Vec<TotalTag> high, hn::Vec<TotalTag> low, int32_t* sums) {
  const TotalTag d;
  const auto places = hn::BitCast(d, hn::Set(WideTag(), 16 | 1 << 16));
  const auto a = hn::WidenMulPairwiseAdd(WideTag(), hn::InterleaveLower(d, high, low), places);
  const auto b = hn::WidenMulPairwiseAdd(WideTag(), hn::InterleaveUpper(d, high, low), places);
  if constexpr (kChannels == 16) {
    hn::StoreU(a, WideTag(), sums);
    hn::StoreU(b, WideTag(), sums + 4);
  } else {
    hn::StoreU(hn::ConcatLowerLower(WideTag(), b, a), WideTag(), sums);
    hn::StoreU(hn::ConcatUpperUpper(WideTag(), b, a), WideTag(), sums + 16);
  }
}

HWY_INLINE void MultiplyBlock(const uint8_t* pixel, const std::array<int64_t, 2 * kPairs>& taps,
                              const int8_t* weights, int32_t* sums) {
  const ByteTag d;
  hn::Vec<TotalTag> totals[4];
  HWY_UNROLL(5)
  for (int pair = 0; pair < kPairs; ++pair) {
    const auto a = hn::LoadU(d, pixel + taps[2 * pair]);
    const auto b = hn::LoadU(d, pixel + taps[2 * pair + 1]);
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i, weights += kChannels) {
      const auto product = hn::SatWidenMulPairwiseAdd(
          TotalTag(), i % 2 == 0 ? hn::InterleaveLower(d, a, b) : hn::InterleaveUpper(d, a, b),
          hn::Load(NibbleTag(), weights));
      totals[i] = pair == 0 ? product : hn::Add(totals[i], product);
    }
  }
  StoreSums(totals[0], totals[2], sums);
  StoreSums(totals[1], totals[3], sums + 8);
}

void SumDwconvU8S4(const Tile& tile, const AlignedBuffer& packed) {
  Scratch scratch(tile.workspace);
  const int64_t period = FindPeriod(tile.shape);
  ProductShape starts = tile.shape;
  int64_t length = tile.shape.groups;
  if (period > 0) length *= std::exchange(starts.window.axes[2].output, 1);
  const std::span origins = FindOrigins(starts, scratch);
  std::array<int64_t, 2 * kPairs> taps = {};
  std::ranges::copy(FindTapOffsets(tile.shape, scratch), taps.begin());
  const uint8_t* const input = tile.input;
  int32_t* sums = tile.sums;
  const int8_t* const first_weights = packed.data<int8_t>();
  const int8_t* const end = first_weights + packed.size();
  for (const int32_t origin : origins) {
    const int8_t* weights = first_weights;
    // A partial block runs on into the next position, which then overwrites it.
    for (int64_t c = 0; c < length; c += kChannels) {
      MultiplyBlock(input + origin + c, taps, weights, sums + c);
      weights += kBlockBytes;
      if (weights == end) weights = first_weights;
    }
    sums += length;
  }
}

PackedKernelPtr MakeDwconvU8S4(const ProductShape& shape, const WeightRows& rows) {
  return std::make_unique<BufferKernel>(PackNibbles(shape, rows.rows), SumDwconvU8S4);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeDwconvU8S4);

PackedKernelPtr MakeDwconvU8S4ForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeDwconvU8S4)(shape, rows);
}

bool DwconvU8S4CanSum(const ProductShape& shape, const WeightRows& rows) {
  // A window of one tap has no slack after it.
  return shape.IsDepthwise() && shape.window.taps() > 1 && shape.window.taps() <= 10 &&
         rows.zero_points.empty();
}

}  // namespace

const SumKernel& DwconvU8S4() {
  static constexpr SumKernel kKernel{.name = "dwconv_u8s4",
                                     .exactness = "4-bit halves of weights",
                                     .can_sum = DwconvU8S4CanSum,
                                     .pack = MakeDwconvU8S4ForThisCpu,
                                     .set_up = SetUp::kQuickPacking};
  return kKernel;
}

}  // namespace octavo::product
#endif
