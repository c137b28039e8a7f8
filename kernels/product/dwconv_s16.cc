// Depthwise convolution in 16 bits, two taps per instruction, for any window and data. For one
// block of channels at a time, each input is laid beside that of the next tap along the width.
//
// Exact: inputs, and weights less their zero point, fit int16, and their products are added in
// int32.

#include <algorithm>
#include <numeric>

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
using ChannelTag = hn::CappedTag<int32_t, 8>;
using TapPairTag = hn::Repartition<int16_t, ChannelTag>;
constexpr int64_t kVectorChannels = hn::MaxLanes(ChannelTag());
constexpr int64_t kBlock = 2 * kVectorChannels;

int64_t CountTapPairs(const Window& window) {
  return window.axes[0].kernel * window.axes[1].kernel * CeilDiv(window.axes[2].kernel, 2);
}

// [block of channels, pair of taps, channel, 2]
AlignedBuffer PackDepthwise(const ProductShape& tile, const WeightRows& weights) {
  const int64_t channels = tile.groups;
  const int64_t width = tile.window.axes[2].kernel;
  const int64_t pairs = CountTapPairs(tile.window);
  const int64_t count = RoundUp(channels, kBlock) * pairs * 2;
  AlignedBuffer packed(count * sizeof(int16_t));
  int16_t* const out = packed.data<int16_t>();
  std::fill_n(out, count, 0);
  for (int64_t tap = 0; tap < tile.window.taps(); ++tap) {
    const int64_t pair = tap / width * CeilDiv(width, 2) + tap % width / 2;
    for (int64_t c = 0; c < channels; ++c) {
      const int32_t zero = weights.zero_points.empty() ? 0 : weights.zero_points[c];
      out[((c / kBlock * pairs + pair) * kBlock + c % kBlock) * 2 + tap % width % 2] =
          static_cast<int16_t>(weights.rows[tap * channels + c] - zero);
    }
  }
  return packed;
}

// Writes [pixel, channel, 2] for the block that starts at channel `first`.
void PairInputs(const Tile& tile, int64_t first, int16_t* paired) {
  const hn::CappedTag<uint8_t, kBlock> bytes;
  const hn::Rebind<uint8_t, TapPairTag> pair_bytes;
  const WindowAxis width = tile.shape.window.axes[2];
  const int64_t channels = tile.shape.groups;
  // Only at these steps does a pair begin.
  const int64_t step = std::gcd(width.stride, 2 * width.dilation);
  const bool has_slack = tile.shape.window.taps() > 1;
  const auto load = [&](const uint8_t* pixel) HWY_ATTR {
    return has_slack ? hn::LoadU(bytes, pixel) : hn::LoadN(bytes, pixel, channels - first);
  };
  const uint8_t* const end = tile.input + tile.shape.input_count();
  for (const uint8_t* line = tile.input; line < end; line += width.input * channels) {
    for (int64_t x = 0; x < width.input; x += step) {
      const auto a = load(line + x * channels + first);
      // Past the line's end the weight is 0.
      const auto b = load(line + std::min(x + width.dilation, width.input - 1) * channels + first);
      hn::Store(hn::PromoteTo(TapPairTag(), hn::InterleaveWholeLower(pair_bytes, a, b)),
                TapPairTag(), paired + 2 * x * kBlock);
      hn::Store(hn::PromoteTo(TapPairTag(), hn::InterleaveWholeUpper(pair_bytes, a, b)),
                TapPairTag(), paired + (2 * x + 1) * kBlock);
    }
    paired += 2 * width.input * kBlock;
  }
}

template <int kPositions>
HWY_NOINLINE void MultiplyPositions(const int16_t* paired, const int32_t* origins,
                                    std::span<const int32_t> pairs, const int16_t* weights,
                                    int32_t* out, int64_t channels) {
  const ChannelTag d;
  const TapPairTag pair_tag;
  hn::Vec<ChannelTag> sums[kPositions][2];
  const int16_t* windows[kPositions];
  HWY_UNROLL(6)
  for (int i = 0; i < kPositions; ++i) {
    sums[i][0] = sums[i][1] = hn::Zero(d);
    windows[i] = paired + int64_t{origins[i]} * 2 * kBlock;
    // GCC would add up each address again for each pair.
    asm("" : "+r"(windows[i]));
  }
  for (const int64_t pair : pairs) {
    HWY_UNROLL(2)
    for (int v = 0; v < 2; ++v, weights += kBlock) {
      const auto both = hn::Load(pair_tag, weights);
      HWY_UNROLL(6)
      for (int i = 0; i < kPositions; ++i) {
        const auto inputs = hn::Load(pair_tag, windows[i] + (2 * pair + v) * kBlock);
        AddInPlace(sums[i][v], hn::WidenMulPairwiseAdd(d, both, inputs));
      }
    }
  }
  HWY_UNROLL(6)
  for (int i = 0; i < kPositions; ++i, out += channels) {
    hn::StoreU(sums[i][0], d, out);
    hn::StoreU(sums[i][1], d, out + kVectorChannels);
  }
}

void SumDwconvS16(const Tile& tile, const AlignedBuffer& packed) {
  const int64_t channels = tile.shape.groups;
  const int64_t positions = tile.shape.positions();
  // With one channel, offsets count pixels.
  ProductShape pixels = tile.shape;
  pixels.groups = 1;
  Scratch scratch(tile.workspace);
  const int32_t* const origins = FindOrigins(pixels, scratch).data();
  WindowAxis& width = pixels.window.axes[2];
  width.kernel = CeilDiv(width.kernel, 2);
  width.dilation *= 2;
  const std::span pairs = FindTapOffsets(pixels, scratch);
  int16_t* const paired = scratch.Take<int16_t>(pixels.input_count() * 2 * kBlock);

  // A partial block runs on into the next position, so it goes first and is then overwritten.
  for (int64_t first = RoundUp(channels, kBlock) - kBlock; first >= 0; first -= kBlock) {
    PairInputs(tile, first, paired);
    const int16_t* weights = packed.data<int16_t>() + first * 2 * std::ssize(pairs);
    int32_t* const sums = tile.sums + first;
    int64_t i = 0;
    for (; i + kBlockRows <= positions; i += kBlockRows) {
      MultiplyPositions<kBlockRows>(paired, origins + i, pairs, weights, sums + i * channels,
                                    channels);
    }
    for (; i < positions; ++i) {
      MultiplyPositions<1>(paired, origins + i, pairs, weights, sums + i * channels, channels);
    }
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
