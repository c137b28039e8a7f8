#include "kernels/cpu/sparse_row.h"

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sparse_row.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// Rows that are read side by side. Several streams draw more from memory than one does.
constexpr int kRowsPerPass = 8;
// Their sums stay in the first-level cache.
constexpr int64_t kColumnsPerPass = 4096;

// The inputs above the floor, padded with zeros to whole passes, and one more to fetch ahead.
struct ActiveInputs {
  std::vector<uint8_t> values;
  std::vector<const int8_t*> rows;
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

void MultiplyColumns(const ActiveInputs& active, int64_t begin, int64_t end, int32_t* sums) {
  HWY_ALIGN int32_t shuffled[kColumnsPerPass];
  std::fill_n(shuffled, RoundUp(end - begin, kDotBytes), 0);
  for (size_t i = 0; i + kRowsPerPass < active.rows.size(); i += kRowsPerPass) {
    AddPass(&active.values[i], &active.rows[i], begin, end, shuffled);
  }
  for (int64_t c = 0; c < end - begin; ++c) {
    const int64_t place = c % kDotBytes;
    sums[begin + c] = shuffled[c - place + place % 16 / 4 * kDotLanes + place / 16 * 4 + place % 4];
  }
}

std::optional<uint8_t> SparseRowProduct(const ProductShape& tile, const uint8_t* input,
                                        const int8_t* rows, int64_t limit, int32_t* sums) {
  const std::span inputs(input, tile.depth());
  const uint8_t floor = std::ranges::min(inputs);
  const int64_t count = tile.depth() - std::ranges::count(inputs, floor);
  if (count > limit) return std::nullopt;

  const int64_t channels = tile.channels();
  thread_local ActiveInputs storage;
  // By its own name, each thread of the loop below would see a different one.
  ActiveInputs& active = storage;
  active.values.assign(RoundUp(count, kRowsPerPass) + kRowsPerPass, 0);
  active.rows.assign(active.values.size(), rows);
  // No branch, since it could not be predicted. An input at the floor is overwritten by the next.
  for (int64_t k = 0, next = 0; next < count; next += input[k++] != floor) {
    active.values[next] = input[k] - floor;
    active.rows[next] = rows + k * channels;
  }

  const int64_t grain = (1 << 18) / (count * kDotBytes + 1);
  ParallelFor(CeilDiv(channels, kDotBytes), grain, [&](int64_t first, int64_t last) HWY_ATTR {
    const int64_t end = std::min(last * kDotBytes, channels);
    for (int64_t begin = first * kDotBytes; begin < end; begin += kColumnsPerPass) {
      MultiplyColumns(active, begin, std::min(begin + kColumnsPerPass, end), sums);
    }
  });
  return floor;
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(SparseRowProduct);

bool SuitsSparseRow(const ProductShape& tile) {
  return tile.positions() == 1 && tile.groups == 1 && tile.window.taps() == 1 && tile.depth() > 0;
}

std::optional<uint8_t> SparseRowProduct(const ProductShape& tile, const uint8_t* input,
                                        const int8_t* rows, int64_t limit, int32_t* sums) {
  return HWY_DYNAMIC_DISPATCH(SparseRowProduct)(tile, input, rows, limit, sums);
}

}  // namespace octavo::cpu
#endif
