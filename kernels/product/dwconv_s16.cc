// Depthwise convolution in 16 bits, two taps per instruction, for any window and data.
//
// Exact: inputs, and weights less their zero point, fit int16, and their products are added in
// int32.

#include <algorithm>

#include "kernels/product/gather.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/dwconv_s16.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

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

void SumDwconvS16(const Tile& tile, const AlignedBuffer& packed) {
  const ProductShape& shape = tile.shape;
  Scratch scratch(tile.workspace);
  int16_t* const wide = scratch.Take<int16_t>(shape.input_count() + kSlack);
  Widen(tile.input, shape.input_count(), wide);
  const std::span origins = FindOrigins(shape, scratch);
  const std::span taps = FindTapOffsets(shape, scratch, /*multiple=*/2);
  // Few enough positions that their inputs stay in the first-level cache between blocks.
  const size_t step = std::clamp<int64_t>(1536 / shape.groups, 7, 32);
  for (size_t first = 0; first < origins.size(); first += step) {
    MultiplyChannels(wide, origins.subspan(first, std::min(step, origins.size() - first)), taps,
                     shape.groups, packed.data<int16_t>(), tile.sums + first * shape.groups);
  }
}

PackedKernelPtr MakeDwconvS16(const ProductShape& shape, const WeightRows& rows) {
  return std::make_unique<BufferKernel>(PackDepthwise(shape, rows), SumDwconvS16);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeDwconvS16);

PackedKernelPtr MakeDwconvS16ForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeDwconvS16)(shape, rows);
}

bool DwconvS16CanSum(const ProductShape& shape, const WeightRows& rows) {
  return shape.IsDepthwise() && std::ranges::all_of(rows.zero_points, [](int32_t zero) {
           return zero > -32000 && zero < 32000;
         });
}

}  // namespace

const SumKernel& DwconvS16() {
  static constexpr SumKernel kKernel{.name = "dwconv_s16",
                                     .exactness = "int16 products",
                                     .can_sum = DwconvS16CanSum,
                                     .pack = MakeDwconvS16ForThisCpu,
                                     .set_up = SetUp::kQuickPacking,
                                     .subtracts_zero_points = true};
  return kKernel;
}

}  // namespace octavo::product
#endif
