// A convolution or matrix product for AVX-512 with VNNI. Unlike oneDNN's, it costs nothing to call,
// reads a window over few channels in place, fetches the next weights while it multiplies, and
// keeps its sums out of float32.
//
// Exact: VNNI adds four products to an int32 lane. It cannot saturate, and wraps modulo 2^32.

#include <algorithm>
#include <span>

#include "kernels/product/gather.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/igemm_u8s8_vnni.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/vnni-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

// Emulated, the kernel is only ever tested, so it need not be unrolled as far.
constexpr bool kIsNative = HWY_TARGET == HWY_AVX3_DL;
constexpr int kMaxVectors = kIsNative ? 4 : 2;
// Up to 24 sums stay in registers.
constexpr int MaxRows(int vectors) { return !kIsNative ? 2 : vectors == 4 ? 6 : 8; }

// A panel is [run, step, column, 4], with each run of inputs padded to whole steps.
struct DotLayout {
  explicit DotLayout(const ProductShape& tile)
      : run_length(TapsPerRun(tile) * tile.group_inputs),
        runs(tile.window.taps() / TapsPerRun(tile)),
        column_bytes(runs * RoundUp(run_length, 4)),
        panels(CeilDiv(tile.channels(), kMaxVectors * kDotLanes)),
        panel_columns(RoundUp(CeilDiv(tile.channels(), panels), kDotLanes)) {}

  int64_t run_length;
  int64_t runs;
  int64_t column_bytes;
  int64_t panels;
  // The last panel may have fewer.
  int64_t panel_columns;
};

AlignedBuffer PackDots(const ProductShape& tile, const int8_t* rows) {
  const DotLayout layout(tile);
  const int64_t channels = tile.channels();
  const int64_t size = RoundUp(channels, kDotLanes) * layout.column_bytes;
  AlignedBuffer packed(size);
  int8_t* HWY_RESTRICT step = packed.data<int8_t>();
  std::fill_n(step, size, 0);
  for (int64_t first = 0; first < channels; first += layout.panel_columns) {
    const int64_t columns = std::min(layout.panel_columns, channels - first);
    for (int64_t run = 0; run < layout.runs; ++run) {
      for (int64_t k = 0; k < layout.run_length; k += 4, step += 4 * RoundUp(columns, kDotLanes)) {
        for (int64_t i = 0; i < std::min<int64_t>(4, layout.run_length - k); ++i) {
          const int8_t* row = rows + (run * layout.run_length + k + i) * channels + first;
          for (int64_t c = 0; c < columns; ++c) step[4 * c + i] = row[c];
        }
      }
    }
  }
  return packed;
}

// Rows of a tile times one panel. Row r reads `run_length` bytes at input + origins[r] + runs[i].
struct DotTask {
  const uint8_t* input;
  const int32_t* origins;
  std::span<const int32_t> runs;
  int64_t run_length;
  const int8_t* panel;
  int64_t columns;
  int32_t* sums;
  int64_t sums_stride;
  // Large weights come from memory, so the blocks of one panel share the work of fetching the next.
  // Reading it as several streams, `fetch_gap` apart, draws more from memory than one does.
  const int8_t* fetch;
  int64_t fetch_gap;
  int64_t fetch_stride;
};

// Takes kRows rows off the task, and fetches kFetches cache lines at each step.
template <int kVectors, int kRows, int kFetches>
HWY_NOINLINE void MultiplyDotBlock(DotTask& task) {
  const DotTag d;
  Dots sums[kRows][kVectors];
  const uint8_t* rows[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    rows[r] = task.input + task.origins[r];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
  }
  const int8_t* panel = task.panel;
  const int8_t* fetch = task.fetch;
  for (const int32_t run : task.runs) {
    int64_t k = run;
    const int64_t end = k + task.run_length;
    do {
      HWY_UNROLL(4)
      for (int line = 0; line < kFetches; ++line)
        __builtin_prefetch(fetch + line * task.fetch_gap, 0, 2);
      if constexpr (kFetches > 0) fetch += task.fetch_stride;
      DotWeights weights[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v, panel += kDotBytes)
        weights[v] = hn::Load(DotWeightTag(), panel);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const DotInputs inputs = SpreadFour(rows[r] + k);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) AddDots(sums[r][v], inputs, weights[v]);
      }
    } while ((k += 4) < end);
  }
  constexpr int kLast = kVectors - 1;
  const int64_t last_columns = task.columns - kLast * kDotLanes;
  const int64_t stride = task.sums_stride;
  int32_t* out = task.sums;
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r, out += stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < kLast; ++v) hn::StoreU(sums[r][v], d, out + v * kDotLanes);
    hn::StoreN(sums[r][kLast], d, out + kLast * kDotLanes, last_columns);
  }
  task.origins += kRows;
  task.sums = out;
  task.fetch = fetch;
}

using DotBlock = void (*)(DotTask&);

template <int kVectors, int kFetches, int kRows = MaxRows(kVectors)>
DotBlock FindDotBlock(int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return FindDotBlock<kVectors, kFetches, kRows - 1>(rows);
  }
  return MultiplyDotBlock<kVectors, kRows, kFetches>;
}

template <int kVectors = kMaxVectors>
void MultiplyDotPanel(DotTask task, int64_t rows, bool fetches) {
  if constexpr (kVectors > 1) {
    if (task.columns <= (kVectors - 1) * kDotLanes)
      return MultiplyDotPanel<kVectors - 1>(task, rows, fetches);
  }
  const int64_t blocks = CeilDiv(rows, MaxRows(kVectors));
  const int64_t streams = blocks < kVectors ? kVectors : 1;
  task.fetch_gap = std::ssize(task.runs) * CeilDiv(task.run_length, 4) * kDotBytes;
  task.fetch_stride = CeilDiv(kVectors * kDotBytes, blocks * streams);
  const auto find = [&](int64_t size) {
    if (!fetches) return FindDotBlock<kVectors, 0>(size);
    return streams > 1 ? FindDotBlock<kVectors, kVectors>(size) : FindDotBlock<kVectors, 1>(size);
  };
  // Blocks of nearly equal size, since a small one cannot keep the multipliers busy.
  const int64_t larger_blocks = rows % blocks;
  const DotBlock larger = find(rows / blocks + 1);
  const DotBlock smaller = find(rows / blocks);
  for (int64_t block = 0; block < blocks; ++block) (block < larger_blocks ? larger : smaller)(task);
}

void SumIgemmVnni(const Tile& tile, const AlignedBuffer& packed) {
  Scratch scratch(tile.workspace);
  const DotLayout layout(tile.shape);
  const int64_t positions = tile.shape.positions();
  const int64_t channels = tile.shape.channels();
  const int64_t panel_bytes = layout.panel_columns * layout.column_bytes;
  const DotTask whole{.input = tile.input,
                      .origins = FindOrigins(tile.shape, scratch).data(),
                      .runs = FindRuns(tile.shape, scratch),
                      .run_length = layout.run_length,
                      .sums_stride = channels};
  const bool fetches = layout.panels * panel_bytes > 64 << 10;
  // Its products take half the time of other kernels'.
  ForEachPanel(tile, layout.panels, positions * panel_bytes / 2, [&](int64_t index) HWY_ATTR {
    DotTask task = whole;
    task.panel = packed.data<int8_t>() + index * panel_bytes;
    task.columns = std::min(layout.panel_columns, channels - index * layout.panel_columns);
    task.sums = tile.sums + index * layout.panel_columns;
    task.fetch = task.panel + panel_bytes;
    MultiplyDotPanel(task, positions, fetches);
  });
}

PackedKernelPtr MakeIgemmVnni(const ProductShape& shape, const WeightRows& rows) {
  return std::make_unique<BufferKernel>(PackDots(shape, rows.rows), SumIgemmVnni);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeIgemmVnni);

PackedKernelPtr MakeIgemmVnniForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeIgemmVnni)(shape, rows);
}

bool IgemmVnniCanSum(const ProductShape& shape, const WeightRows& /*rows*/) {
  // It reads whole steps, and a window of one tap has no slack after it.
  return shape.groups == 1 && shape.depth() > 0 &&
         (shape.window.taps() > 1 || shape.depth() % 4 == 0);
}

// Only oneDNN uses AMX.
bool IgemmVnniSuitsCpu(const onednn::Isa& isa) { return isa.runs_own_vnni && !isa.has_amx; }

}  // namespace

const SumKernel& IgemmU8S8Vnni() {
  static constexpr SumKernel kKernel{.name = "igemm_u8s8_vnni",
                                     .exactness = "VNNI",
                                     .can_sum = IgemmVnniCanSum,
                                     .suits_cpu = IgemmVnniSuitsCpu,
                                     .pack = MakeIgemmVnniForThisCpu,
                                     .can_stand_alone = true};
  return kKernel;
}

}  // namespace octavo::product
#endif
