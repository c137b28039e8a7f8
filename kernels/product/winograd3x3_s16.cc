// Winograd's F(4×4, 3×3) in integers: 36 products for a patch of 16 outputs, in place of 144.
//
// Exact: the weights' transform has denominators of 24, so it is scaled up along both axes and
// every result comes out 576 = 9 * 64 times too large. Both transformed operands fit int16, and the
// rest is arithmetic modulo 2^32. There 9 has an inverse, and a shift takes out the 64, which
// leaves the sum modulo 2^26. That is the sum itself whenever the weights bound it below 2^25.

#include <algorithm>
#include <array>

#include "kernels/parallel.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/winograd3x3_s16.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

constexpr int64_t kPatch = 4;
// Subtracted from every input, which halves the bound on a sum.
constexpr uint8_t kFloor = 128;
constexpr int kSide = 6;
constexpr int kPoints = kSide * kSide;
// Patches transformed at a time: enough to repay reading the weights, few enough for the cache.
constexpr int kMaxPatches = 30;
constexpr int64_t kPairLanes = hn::MaxLanes(PairTag());
// Keeps a patch's 36 points from all falling into the same cache sets.
constexpr int64_t kSkewBytes = 64;
constexpr int64_t kProductStride = kMaxPatches * kPanelColumns + kSkewBytes / sizeof(int32_t);

int64_t CountPatches(const ProductShape& shape) {
  const auto& [depth, height, width] = shape.window.axes;
  return shape.batch * depth.output * CeilDiv(height.output, kPatch) *
         CeilDiv(width.output, kPatch);
}

// Each transform below is one axis of the usual matrices, read through load(i) and written through
// store(i, value).

// 24 G, but for a last row of 6 that keeps the result in int16. The output makes up the 4.
template <typename Load, typename Store>
HWY_INLINE void TransformWeights(const Load& load, const Store& store) {
  const auto a = load(0);
  const auto b = load(1);
  const auto c = load(2);
  const auto times = [](auto value, int16_t factor)
                         HWY_ATTR { return hn::Mul(value, hn::Set(PairTag(), factor)); };
  store(0, times(a, 6));
  store(1, times(hn::Add(hn::Add(a, c), b), -4));
  store(2, times(hn::Sub(hn::Add(a, c), b), -4));
  store(3, hn::Add(hn::Add(a, times(c, 4)), times(b, 2)));
  store(4, hn::Sub(hn::Add(a, times(c, 4)), times(b, 2)));
  store(5, times(c, 6));
}

template <typename Load, typename Store>
HWY_INLINE void TransformInputs(const Load& load, const Store& store) {
  const auto x1 = load(1);
  const auto x2 = load(2);
  const auto x3 = load(3);
  const auto x4 = load(4);
  const auto even_by_4 = hn::Sub(x4, hn::ShiftLeft<2>(x2));
  const auto odd_by_4 = hn::Sub(x3, hn::ShiftLeft<2>(x1));
  const auto even = hn::Sub(x4, x2);
  const auto odd = hn::Sub(x3, x1);
  store(0, hn::Add(hn::ShiftLeft<2>(hn::Sub(load(0), x2)), even));
  store(1, hn::Add(even_by_4, odd_by_4));
  store(2, hn::Sub(even_by_4, odd_by_4));
  store(3, hn::Add(even, hn::Add(odd, odd)));
  store(4, hn::Sub(even, hn::Add(odd, odd)));
  store(5, hn::Sub(hn::Sub(load(5), x3), hn::ShiftLeft<2>(odd)));
}

template <typename Load, typename Store>
HWY_INLINE void TransformProducts(const Load& load, const Store& store) {
  const auto near_sum = hn::Add(load(1), load(2));
  const auto near_gap = hn::Sub(load(1), load(2));
  const auto far_sum = hn::Add(load(3), load(4));
  const auto far_gap = hn::Sub(load(3), load(4));
  const auto twice_far_gap = hn::Add(far_gap, far_gap);
  store(0, hn::Add(hn::Add(load(0), near_sum), far_sum));
  store(1, hn::Add(near_gap, twice_far_gap));
  store(2, hn::Add(near_sum, hn::ShiftLeft<2>(far_sum)));
  store(3, hn::Add(near_gap, hn::ShiftLeft<2>(hn::Add(twice_far_gap, load(5)))));
}

// Applies `transform` down the columns of a kFrom × kFrom grid and then along its rows.
template <int kFrom, int kTo, typename Transform, typename Load, typename Store>
HWY_INLINE void BothAxes(const Transform& transform, const Load& load, const Store& store) {
  decltype(load(0, 0)) half[kTo][kFrom];
  HWY_UNROLL(6)
  for (int x = 0; x < kFrom; ++x) {
    transform([&](int y) HWY_ATTR { return load(y, x); },
              [&](int y, auto value) HWY_ATTR { half[y][x] = value; });
  }
  HWY_UNROLL(6)
  for (int y = 0; y < kTo; ++y) {
    transform([&](int x) HWY_ATTR { return half[y][x]; },
              [&](int x, auto value) HWY_ATTR { store(y, x, value); });
  }
}

// [panel, point, pair of inputs, column, 2]
AlignedBuffer PackWinograd(const ProductShape& shape, const int8_t* rows) {
  const int64_t inputs = shape.group_inputs;
  const int64_t channels = shape.group_outputs;
  const int64_t point_size = RoundUp(inputs, 2) * kPanelColumns;
  AlignedBuffer packed(CeilDiv(channels, kPanelColumns) * kPoints * point_size * sizeof(int16_t));
  int16_t* panel = packed.data<int16_t>();
  for (int64_t first = 0; first < channels; first += kPanelColumns, panel += kPoints * point_size) {
    const int64_t columns = std::min(kPanelColumns, channels - first);
    for (int64_t k = 0; k < inputs; k += 2) {
      HWY_ALIGN int16_t pairs[9][2 * kPanelColumns] = {};
      for (int64_t tap = 0; tap < 9; ++tap) {
        for (int64_t i = k; i < std::min(k + 2, inputs); ++i) {
          const int8_t* row = rows + (tap * inputs + i) * channels + first;
          for (int64_t c = 0; c < columns; ++c) pairs[tap][2 * c + i - k] = row[c];
        }
      }
      for (const int64_t lane : {int64_t{0}, kPairLanes}) {
        BothAxes<3, kSide>(
            [](const auto& load, const auto& store) HWY_ATTR { TransformWeights(load, store); },
            [&](int y, int x) HWY_ATTR { return hn::Load(PairTag(), pairs[3 * y + x] + lane); },
            [&](int y, int x, auto value) HWY_ATTR {
              hn::Store(value, PairTag(),
                        panel + (kSide * y + x) * point_size + k * kPanelColumns + lane);
            });
      }
    }
  }
  return packed;
}

// A patch's image and its top left output there.
struct Patch {
  int64_t image;
  int64_t y;
  int64_t x;
};

// Past the tile's edge it reads the edge again. That reaches only outputs which are not kept.
HWY_NOINLINE void TransformPatch(const ProductShape& tile, const uint8_t* input, const Patch& patch,
                                 int64_t point_stride, int16_t* HWY_RESTRICT points) {
  const int64_t height = tile.window.axes[1].input;
  const int64_t width = tile.window.axes[2].input;
  const int64_t channels = tile.group_inputs;
  const uint8_t* lines[kSide];
  int64_t columns[kSide];
  for (int i = 0; i < kSide; ++i) {
    lines[i] =
        input + (patch.image * height + std::min(patch.y + i, height - 1)) * width * channels;
    columns[i] = std::min(patch.x + i, width - 1) * channels;
  }
  const PairTag d;
  for (int64_t c = 0; c < channels; c += kPairLanes) {
    BothAxes<kSide, kSide>(
        [](const auto& load, const auto& store) HWY_ATTR { TransformInputs(load, store); },
        [&](int y, int x) HWY_ATTR {
          return hn::PromoteTo(
              d, hn::LoadU(hn::Rebind<uint8_t, PairTag>(), lines[y] + columns[x] + c));
        },
        [&](int y, int x, auto value) HWY_ATTR {
          // A constant input shows in this point alone, 36 times over.
          if (y == 1 && x == 1) value = hn::Sub(value, hn::Set(d, kPoints * kFloor));
          hn::Store(value, d, points + (kSide * y + x) * point_stride + c);
        });
  }
}

// Turns one panel of a patch's products into sums, which start at the panel's first channel.
HWY_NOINLINE void FinishPatch(const ProductShape& tile, const Patch& patch, const int32_t* products,
                              int64_t columns, int32_t* HWY_RESTRICT sums) {
  constexpr int32_t kInverseOfNine = 0x38E38E39;
  const SumTag d;
  const int64_t height = tile.window.axes[1].output;
  const int64_t width = tile.window.axes[2].output;
  const int64_t channels = tile.group_outputs;
  sums += ((patch.image * height + patch.y) * width + patch.x) * channels;
  for (int64_t c = 0; c < columns; c += kSumLanes) {
    BothAxes<kSide, kPatch>(
        [](const auto& load, const auto& store) HWY_ATTR { TransformProducts(load, store); },
        [&](int y, int x)
            HWY_ATTR { return hn::Load(d, products + (kSide * y + x) * kProductStride + c); },
        [&](int y, int x, auto value) HWY_ATTR {
          if (patch.y + y >= height || patch.x + x >= width) return;
          value = hn::ShiftRight<6>(hn::Mul(value, hn::Set(d, kInverseOfNine)));
          int32_t* const out = sums + (y * width + x) * channels + c;
          if (HWY_LIKELY(c + kSumLanes <= columns)) {
            hn::StoreU(value, d, out);
          } else {
            hn::StoreN(value, d, out, columns - c);
          }
        });
  }
}

void SumWinograd(const Tile& job, const AlignedBuffer& packed) {
  const ProductShape& tile = job.shape;
  const int64_t across = CeilDiv(tile.window.axes[2].output, kPatch);
  const int64_t down = CeilDiv(tile.window.axes[1].output, kPatch);
  const int64_t total = CountPatches(tile);
  const int64_t step = std::min(RoundUp(CeilDiv(total, CeilDiv(total, kMaxPatches)), 2), total);
  const int64_t row_size = RoundUp(tile.group_inputs, kPairLanes);
  const int64_t point_stride = step * row_size + kSkewBytes / sizeof(int16_t);
  const int64_t pairs = CeilDiv(tile.group_inputs, 2);
  Scratch scratch(job.workspace);
  int16_t* const points = scratch.Take<int16_t>(kPoints * point_stride);
  std::array<int32_t, kMaxPatches> origins;
  for (int i = 0; i < kMaxPatches; ++i) origins[i] = static_cast<int32_t>(i * row_size);

  for (int64_t first = 0; first < total; first += step) {
    const int64_t count = std::min(step, total - first);
    std::array<Patch, kMaxPatches> patches;
    for (int64_t i = 0, index = first; i < count; ++i, ++index) {
      patches[i] = {index / across / down, index / across % down * kPatch, index % across * kPatch};
    }
    ParallelFor(count, 4, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i) {
        TransformPatch(tile, job.input, patches[i], point_stride, points + i * row_size);
      }
    });
    if (first > 0 && IsStopped(job.stop)) return;
    const int64_t point_size = 2 * pairs * kPanelColumns;
    ForEachPanel(job, CeilDiv(tile.group_outputs, kPanelColumns), count * kPoints * point_size,
                 [&](int64_t panel) HWY_ATTR {
                   HWY_ALIGN int32_t products[kPoints * kProductStride];
                   constexpr int32_t kOneRun = 0;
                   const int64_t channel = panel * kPanelColumns;
                   const int64_t columns = std::min(kPanelColumns, tile.group_outputs - channel);
                   for (int point = 0; point < kPoints; ++point) {
                     MultiplyPanel(
                         {points + point * point_stride, origins.data(), {&kOneRun, 1}, pairs},
                         count, packed.data<int16_t>() + (panel * kPoints + point) * point_size,
                         RoundUp(columns, kSumLanes), products + point * kProductStride,
                         kPanelColumns);
                   }
                   for (int64_t i = 0; i < count; ++i) {
                     FinishPatch(tile, patches[i], products + i * kPanelColumns, columns,
                                 job.sums + channel);
                   }
                 });
  }
  for (Segment& segment : job.segments) segment.floor = kFloor;
}

PackedKernelPtr MakeWinograd(const ProductShape& shape, const WeightRows& rows) {
  return std::make_unique<BufferKernel>(PackWinograd(shape, rows.rows), SumWinograd);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeWinograd);

PackedKernelPtr MakeWinogradForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeWinograd)(shape, rows);
}

using HWY_NAMESPACE::CountPatches;
using HWY_NAMESPACE::kFloor;
using HWY_NAMESPACE::kPatch;

bool WinogradCanSum(const ProductShape& shape, const WeightRows& rows) {
  const auto& [depth, height, width] = shape.window.axes;
  const auto is_dense_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return shape.groups == 1 && shape.group_inputs > 0 && depth.kernel == 1 &&
         is_dense_three(height) && is_dense_three(width) && rows.sum_bound / 255 * kFloor < 1 << 25;
}

// Its weights are eight times the size, and it needs patches enough to hide reading them.
bool WinogradGains(const ProductShape& shape, const WeightRows& /*rows*/) {
  const int64_t patches = CountPatches(shape);
  return shape.group_inputs >= 8 && 7 * patches <= shape.positions() &&
         shape.group_inputs * shape.group_outputs <= std::min<int64_t>(patches, 16) << 13;
}

BandRule WinogradBands(const ProductShape& /*shape*/) {
  return {.min_positions = 400, .min_positions_per_thread = 200, .lines = kPatch};
}

}  // namespace

const SumKernel& Winograd3x3S16() {
  static constexpr SumKernel kKernel{
      .name = "winograd3x3_s16",
      .exactness = "int16 products",
      .can_sum = WinogradCanSum,
      .suits_cpu = [](const onednn::Isa& isa) { return isa.saturates; },
      .gains = WinogradGains,
      .bands = WinogradBands,
      .pack = MakeWinogradForThisCpu};
  return kKernel;
}

}  // namespace octavo::product
#endif
