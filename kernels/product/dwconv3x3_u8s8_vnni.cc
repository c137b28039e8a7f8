// A 3×3 depthwise convolution for VNNI. Each lane holds one channel's column of three inputs, so an
// output takes three instructions, and shares its columns with its neighbours.
//
// Exact: VNNI adds its products in int32, and cannot saturate.

#include <algorithm>

#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/dwconv3x3_u8s8_vnni.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/vnni-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

// [block of channels, column of the window, channel, 4], where the fourth is zero.
AlignedBuffer PackDepthwiseDots(const ProductShape& tile, const int8_t* rows) {
  const int64_t channels = tile.groups;
  const int64_t size = CeilDiv(channels, kDotLanes) * 3 * kDotBytes;
  AlignedBuffer packed(size);
  int8_t* const out = packed.data<int8_t>();
  std::fill_n(out, size, 0);
  for (int64_t tap = 0; tap < 9; ++tap) {
    for (int64_t c = 0; c < channels; ++c) {
      out[(c / kDotLanes * 3 + tap % 3) * kDotBytes + c % kDotLanes * 4 + tap / 3] =
          rows[tap * channels + c];
    }
  }
  return packed;
}

class ColumnReader {
 public:
  explicit ColumnReader(int64_t line_bytes) : line_bytes_(line_bytes) {
    uint8_t places[kDotBytes];
    for (int i = 0; i < kDotBytes; ++i) places[i] = i % 4 * kDotLanes + i / 4;
    order_ = hn::SetTableIndices(DotInputTag(), places);
  }

  HWY_INLINE DotInputs operator()(const uint8_t* top) const {
    const hn::Half<DotInputTag> half;
    const hn::Half<decltype(half)> quarter;
    const auto upper_two =
        hn::Combine(half, hn::LoadU(quarter, top + line_bytes_), hn::LoadU(quarter, top));
    const auto lowest = hn::ZeroExtendVector(half, hn::LoadU(quarter, top + 2 * line_bytes_));
    return hn::TableLookupLanes(hn::Combine(DotInputTag(), lowest, upper_two), order_);
  }

 private:
  int64_t line_bytes_;
  decltype(hn::IndicesFromVec(DotInputTag(), DotInputs())) order_;
};

// `count` neighbouring outputs of one block of channels.
template <int kStride>
HWY_INLINE void SlideWindow(const ColumnReader& read, const uint8_t* pixel, int64_t channels,
                            const int8_t* weights, int64_t count, int32_t* sums) {
  const DotWeights left_weights = hn::Load(DotWeightTag(), weights);
  const DotWeights middle_weights = hn::Load(DotWeightTag(), weights + kDotBytes);
  const DotWeights right_weights = hn::Load(DotWeightTag(), weights + 2 * kDotBytes);
  DotInputs left = read(pixel);
  DotInputs middle = kStride == 1 ? read(pixel + channels) : left;
  HWY_UNROLL(2)
  for (; count > 0; --count, pixel += kStride * channels, sums += channels) {
    if constexpr (kStride == 2) middle = read(pixel + channels);
    const DotInputs right = read(pixel + 2 * channels);
    Dots total = hn::Zero(DotTag());
    AddDots(total, left, left_weights);
    AddDots(total, middle, middle_weights);
    AddDots(total, right, right_weights);
    hn::StoreU(total, DotTag(), sums);
    left = kStride == 1 ? middle : right;
    middle = right;
  }
}

template <int kStride>
void MultiplyLines(const ProductShape& tile, const uint8_t* input, const int8_t* weights,
                   int32_t* sums) {
  // Few enough that their inputs and sums stay in the first-level cache between blocks.
  constexpr int64_t kOutputsAtATime = 14;
  const auto& [depth, height, width] = tile.window.axes;
  const int64_t channels = tile.groups;
  const int64_t line_bytes = width.input * channels;
  const ColumnReader read(line_bytes);
  for (int64_t image = 0; image < tile.batch * depth.output; ++image) {
    for (int64_t y = 0; y < height.output; ++y, sums += width.output * channels) {
      const uint8_t* line = input + (image * height.input + y * height.stride) * line_bytes;
      for (int64_t x = 0; x < width.output; x += kOutputsAtATime) {
        // A partial block runs on into the next position, so it goes first and is then overwritten.
        for (int64_t c = RoundUp(channels, kDotLanes) - kDotLanes; c >= 0; c -= kDotLanes) {
          SlideWindow<kStride>(read, line + x * kStride * channels + c, channels, weights + 12 * c,
                               std::min(kOutputsAtATime, width.output - x),
                               sums + x * channels + c);
        }
      }
    }
  }
}

void SumDwconv3x3(const Tile& tile, const AlignedBuffer& packed) {
  const auto multiply = tile.shape.window.axes[2].stride == 1 ? MultiplyLines<1> : MultiplyLines<2>;
  multiply(tile.shape, tile.input, packed.data<int8_t>(), tile.sums);
}

PackedKernelPtr MakeDwconv3x3(const ProductShape& shape, const WeightRows& rows) {
  return std::make_unique<BufferKernel>(PackDepthwiseDots(shape, rows.rows), SumDwconv3x3);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeDwconv3x3);

PackedKernelPtr MakeDwconv3x3ForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeDwconv3x3)(shape, rows);
}

bool Dwconv3x3CanSum(const ProductShape& shape, const WeightRows& rows) {
  const auto& [depth, height, width] = shape.window.axes;
  const auto is_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.dilation == 1;
  };
  return shape.IsDepthwise() && depth.kernel == 1 && is_three(height) && is_three(width) &&
         width.stride <= 2 && rows.zero_points.empty();
}

}  // namespace

const SumKernel& Dwconv3x3U8S8Vnni() {
  static constexpr SumKernel kKernel{
      .name = "dwconv3x3_u8s8_vnni",
      .exactness = "VNNI",
      .can_sum = Dwconv3x3CanSum,
      .suits_cpu = [](const onednn::Isa& isa) { return isa.runs_own_vnni; },
      .pack = MakeDwconv3x3ForThisCpu};
  return kKernel;
}

}  // namespace octavo::product
#endif
