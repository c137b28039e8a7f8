// One row of inputs times a large matrix. Such a product waits on memory, and
// after a ReLU about half of the inputs equal the least, so their weights need not be read.
//
// Exact: the least input is the floor, and the products of the rest are added in int32.

#include <algorithm>
#include <span>

#include "kernels/parallel.h"
#include "kernels/product/sum_kernel.h"
#include "kernels/stop_pacer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/gemv_u8s8_sparse.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/product/vnni-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

// Rows that are read side by side. Several streams draw more from memory than one does.
constexpr int kRowsPerPass = 8;
// Their sums stay in the first-level cache.
constexpr int64_t kColumnsPerPass = 4096;

// The inputs above the floor, padded with zeros to whole passes, and one more to fetch ahead.
struct ActiveInputs {
  std::span<uint8_t> values;
  std::span<const int8_t*> rows;
};

// Interleaves four rows into the groups of four that VNNI multiplies. The instructions work within
// 16 bytes, so vector i gets columns 4i to 4i + 3 of every 16.
HWY_INLINE void AddFourRows(const DotWeights* rows, DotInputs inputs, Dots* sums) {
  const hn::Repartition<int16_t, DotTag> d16;
  const auto add = [&](Dots& sum, auto quads)
                       HWY_ATTR { AddDots(sum, inputs, hn::BitCast(DotWeightTag(), quads)); };
  const auto first_low = hn::ZipLower(d16, rows[0], rows[1]);
  const auto first_high = hn::ZipUpper(d16, rows[0], rows[1]);
  const auto second_low = hn::ZipLower(d16, rows[2], rows[3]);
  const auto second_high = hn::ZipUpper(d16, rows[2], rows[3]);
  add(sums[0], hn::InterleaveLower(d16, first_low, second_low));
  add(sums[1], hn::InterleaveUpper(d16, first_low, second_low));
  add(sums[2], hn::InterleaveLower(d16, first_high, second_high));
  add(sums[3], hn::InterleaveUpper(d16, first_high, second_high));
}

void AddPass(const uint8_t* values, const int8_t* const* rows, int64_t begin, int64_t end,
             int32_t* HWY_RESTRICT shuffled) {
  DotInputs inputs[kRowsPerPass / 4];
  for (int i = 0; i < kRowsPerPass / 4; ++i) inputs[i] = SpreadFour(values + 4 * i);
  for (int64_t column = begin; column < end; column += kDotBytes, shuffled += kDotBytes) {
    DotWeights weights[kRowsPerPass];
    HWY_UNROLL(8)
    for (int r = 0; r < kRowsPerPass; ++r) {
      __builtin_prefetch(rows[kRowsPerPass + r] + column, 0, 2);
      weights[r] = end - column >= kDotBytes
                       ? hn::LoadU(DotWeightTag(), rows[r] + column)
                       : hn::LoadN(DotWeightTag(), rows[r] + column, end - column);
    }
    Dots sums[4];
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v) sums[v] = hn::Load(DotTag(), shuffled + v * kDotLanes);
    HWY_UNROLL(2)
    for (int i = 0; i < kRowsPerPass / 4; ++i) AddFourRows(weights + 4 * i, inputs[i], sums);
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v) hn::Store(sums[v], DotTag(), shuffled + v * kDotLanes);
  }
}

void MultiplyColumns(const ActiveInputs& active, int64_t begin, int64_t end, int32_t* sums,
                     StopPacer& pacer) {
  HWY_ALIGN int32_t shuffled[kColumnsPerPass];
  std::fill_n(shuffled, RoundUp(end - begin, kDotBytes), 0);
  for (size_t i = 0; i + kRowsPerPass < active.rows.size(); i += kRowsPerPass) {
    if (!pacer.Allows(end - begin)) return;
    AddPass(&active.values[i], &active.rows[i], begin, end, shuffled);
  }
  for (int64_t c = 0; c < end - begin; ++c) {
    const int64_t place = c % kDotBytes;
    sums[begin + c] = shuffled[c - place + place % 16 / 4 * kDotLanes + place / 16 * 4 + place % 4];
  }
}

class SparseRowKernel final : public PackedKernel {
 public:
  explicit SparseRowKernel(const int8_t* rows) : rows_(rows) {}

  bool Sum(const Tile& tile) const override {
    if (tile.shape.positions() != 1) return false;
    const uint8_t* const input = tile.input;
    const int64_t depth = tile.shape.depth();
    const uint8_t floor = *std::min_element(input, input + depth);
    const int64_t count = depth - std::count(input, input + depth, floor);
    if (!tile.is_forced && count > depth * 3 / 4) return false;

    const int64_t channels = tile.shape.channels();
    const size_t size = RoundUp(count, kRowsPerPass) + kRowsPerPass;
    Scratch scratch(tile.workspace);
    const ActiveInputs active{{scratch.Take<uint8_t>(size), size},
                              {scratch.Take<const int8_t*>(size), size}};
    std::fill(active.values.begin() + count, active.values.end(), 0);
    std::fill(active.rows.begin() + count, active.rows.end(), rows_);
    // No branch, since it could not be predicted. An input at the floor is overwritten by the next.
    for (int64_t k = 0, next = 0; next < count; next += input[k++] != floor) {
      active.values[next] = input[k] - floor;
      active.rows[next] = rows_ + k * channels;
    }

    const int64_t grain = (1 << 18) / (count * kDotBytes + 1);
    ParallelFor(CeilDiv(channels, kDotBytes), grain, [&](int64_t first, int64_t last) HWY_ATTR {
      StopPacer pacer(tile.stop);
      const int64_t end = std::min(last * kDotBytes, channels);
      for (int64_t begin = first * kDotBytes; begin < end; begin += kColumnsPerPass) {
        MultiplyColumns(active, begin, std::min(begin + kColumnsPerPass, end), tile.sums, pacer);
      }
    });
    tile.segments.front().floor = floor;
    return true;
  }

  bool Prepare(const ProductShape& tile, Description& /*description*/) const override {
    return tile.positions() == 1;
  }

 private:
  const int8_t* rows_;
};

PackedKernelPtr MakeGemv(const ProductShape& /*shape*/, const WeightRows& rows) {
  return std::make_unique<SparseRowKernel>(rows.rows);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeGemv);

PackedKernelPtr MakeGemvForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeGemv)(shape, rows);
}

bool GemvCanSum(const ProductShape& shape, const WeightRows& /*rows*/) {
  return shape.groups == 1 && shape.window.taps() == 1 && shape.depth() > 0;
}

// Smaller weights stay in cache, and shorter rows are too brief a stream.
bool GemvGains(const ProductShape& shape, const WeightRows& /*rows*/) {
  return shape.positions() == 1 && shape.depth() * shape.channels() >= 1 << 20 &&
         shape.channels() >= 512;
}

}  // namespace

const SumKernel& GemvU8S8Sparse() {
  static constexpr SumKernel kKernel{
      .name = "gemv_u8s8_sparse",
      .exactness = "int32 sums",
      .can_sum = GemvCanSum,
      .suits_cpu = [](const onednn::Isa& isa) { return isa.vector_bits >= 256; },
      .gains = GemvGains,
      .pack = MakeGemvForThisCpu,
      .needs_sparse_data = true};
  return kKernel;
}

}  // namespace octavo::product
#endif
