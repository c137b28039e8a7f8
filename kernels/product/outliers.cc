#include "kernels/product/outliers.h"

#include <algorithm>
#include <bit>

#include "kernels/product/gather.h"
#include "kernels/stop_pacer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/outliers.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Splits elements [begin, end) of `input`, writing the same ones of `narrow` and lengthening
// `outliers`. Gives up, and returns false, once there look to be more than `limit`.
bool SplitOutliers(const uint8_t* input, int64_t begin, int64_t end, uint8_t floor,
                   bool knows_pairs, size_t limit, uint8_t* narrow, std::span<Outlier>& outliers) {
  const hn::ScalableTag<uint8_t> d;
  const int64_t lanes = hn::Lanes(d);
  const auto low = hn::Set(d, floor);
  const auto to_narrow = [&](auto x) HWY_ATTR {
    const auto above = hn::SaturatedSub(x, low);
    if (!knows_pairs) return hn::Min(above, hn::Set(d, 128));
    // The surplus is less than the pair's first byte, and comes off that.
    const hn::Repartition<int16_t, decltype(d)> d16;
    const hn::RebindToUnsigned<decltype(d16)> du16;
    const auto sums =
        hn::SatWidenMulPairwiseAdd(d16, above, hn::Set(hn::RebindToSigned<decltype(d)>(), 1));
    const auto surplus = hn::SaturatedSub(hn::BitCast(du16, sums), hn::Set(du16, 256));
    return hn::Sub(above, hn::BitCast(d, surplus));
  };
  // The first loop only notes where they are, since a branch on the data would often be guessed
  // wrong, and for nothing if there prove to be too many.
  struct Hit {
    int64_t first;
    uint64_t lanes;
  };
  constexpr int64_t kVectors = 256;
  Hit hits[kVectors + 1];
  for (int64_t start = begin; start < end; start += kVectors * lanes) {
    const int64_t stop = std::min(start + kVectors * lanes, end);
    int hit_count = 0;
    size_t count = outliers.size();
    const auto split = [&](int64_t i, auto x) HWY_ATTR {
      const auto part = to_narrow(x);
      hn::StoreU(part, d, narrow + i);
      const uint64_t outside = hn::BitsFromMask(d, hn::Ne(x, hn::Add(part, low)));
      hits[hit_count] = {i, outside};
      hit_count += outside != 0;
    };
    int64_t i = start;
    for (; i + lanes <= stop; i += lanes) split(i, hn::LoadU(d, input + i));
    if (i < stop) split(i, hn::LoadNOr(low, d, input + i, stop - i));

    const std::span found(hits, hit_count);
    for (const Hit& hit : found) count += std::popcount(hit.lanes);
    // Well above the rate that the limit allows, there is no point in going on.
    if (count > limit ||
        (count - outliers.size()) * (end - begin) > 2 * (limit + 8) * (stop - start)) {
      return false;
    }
    Outlier* next = outliers.data() + outliers.size();
    outliers = {outliers.data(), count};
    for (const Hit& hit : found) {
      for (uint64_t bits = hit.lanes; bits != 0; bits &= bits - 1) {
        const int64_t at = hit.first + std::countr_zero(bits);
        *next++ = {static_cast<uint32_t>(at), input[at] - floor - narrow[at]};
      }
    }
  }
  return true;
}

HWY_INLINE void AddRow(int32_t excess, const int8_t* HWY_RESTRICT row, int64_t count,
                       int32_t* HWY_RESTRICT sums) {
  const hn::ScalableTag<int32_t> d;
  const hn::Repartition<int16_t, decltype(d)> d16;
  const hn::Rebind<int8_t, decltype(d)> d8;
  const int64_t lanes = hn::Lanes(d);
  // A zero upper half makes the pairwise multiply a plain one, and cheaper than one of 32 bits.
  const auto factor = hn::BitCast(d16, hn::Set(d, excess & 0xFFFF));
  int64_t c = 0;
  for (; c + lanes <= count; c += lanes) {
    const auto weights = hn::BitCast(d16, hn::PromoteTo(d, hn::LoadU(d8, row + c)));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + c), hn::WidenMulPairwiseAdd(d, weights, factor)), d,
               sums + c);
  }
  for (; c < count; ++c) sums[c] += excess * row[c];
}

// Calls visit(tap, output) for each output of the axis that reads input position `at`.
template <typename Visit>
HWY_INLINE void ForEachReader(const WindowAxis& axis, uint32_t at, const Visit& visit) {
  const auto stride = static_cast<uint32_t>(axis.stride);
  for (int64_t tap = 0; tap < axis.kernel && tap * axis.dilation <= at; ++tap) {
    const auto start = static_cast<uint32_t>(at - tap * axis.dilation);
    const uint32_t output = stride == 1 ? start : start / stride;
    if (output * stride == start && output < axis.output) visit(tap, int64_t{output});
  }
}

void AddOutliers(const ProductShape& tile, std::span<const Outlier> outliers, const int8_t* rows,
                 int32_t* sums, const Stop* stop) {
  const auto& [depth, height, width] = tile.window.axes;
  const int64_t channels = tile.channels();
  const bool is_pointwise = tile.window.taps() == 1;
  const int64_t cost = tile.window.taps() * (400 + 5 * tile.group_outputs);
  StopPacer pacer(stop);
  for (const Outlier& outlier : outliers) {
    if (!pacer.Allows(cost / kProductsPerUnit)) return;
    uint32_t rest = outlier.index;
    const auto take = [&rest](int64_t size) {
      const uint32_t remainder = rest % static_cast<uint32_t>(size);
      rest /= static_cast<uint32_t>(size);
      return remainder;
    };
    const int64_t input = take(tile.group_inputs);
    const int64_t first = tile.groups == 1 ? 0 : take(tile.groups) * tile.group_outputs;
    const auto add = [&](int64_t tap, int64_t position) HWY_ATTR {
      AddRow(outlier.excess, rows + (tap * tile.group_inputs + input) * channels + first,
             tile.group_outputs, sums + position * channels + first);
    };
    if (is_pointwise) {
      add(0, rest);
      continue;
    }
    const uint32_t x = take(width.input);
    const uint32_t y = take(height.input);
    const uint32_t z = take(depth.input);
    ForEachReader(depth, z, [&](int64_t i, int64_t d) HWY_ATTR {
      ForEachReader(height, y, [&](int64_t j, int64_t h) HWY_ATTR {
        ForEachReader(width, x, [&](int64_t k, int64_t w) HWY_ATTR {
          add((i * height.kernel + j) * width.kernel + k,
              ((rest * depth.output + d) * height.output + h) * width.output + w);
        });
      });
    });
  }
}

bool SurvivedFloat(std::span<const int32_t> sums) {
  uint32_t bits = 0;
  for (const int32_t sum : sums) bits |= sum < 0 ? -static_cast<uint32_t>(sum) : sum;
  return bits < 1 << 24;
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {

HWY_EXPORT(SplitOutliers);
HWY_EXPORT(AddOutliers);
HWY_EXPORT(SurvivedFloat);

uint8_t NarrowedTile::Floor(const Segment& segment) const {
  // Two values together pass a bound less often than one passes half of it, so with pairs the
  // window can reach further down.
  return std::clamp(segment.zero_point - (knows_pairs_ ? 75 : 64), 0, 127);
}

const uint8_t* NarrowedTile::Split(size_t affordable) {
  const size_t count = tile_.shape.input_count();
  const size_t limit = tile_.is_forced ? count : std::min(affordable, count);
  uint8_t* const narrow = scratch_.Take<uint8_t>(count + kSlack);
  outliers_ = {scratch_.Take<Outlier>(limit), 0};
  const auto element = [&](int64_t position) { return count * position / tile_.shape.positions(); };
  for (auto first = tile_.segments.begin(); first != tile_.segments.end();) {
    const uint8_t floor = Floor(*first);
    const auto last = std::find_if(first, tile_.segments.end(),
                                   [&](const Segment& other) { return Floor(other) != floor; });
    if (!HWY_DYNAMIC_DISPATCH(SplitOutliers)(tile_.input, element(first->begin),
                                             element(last[-1].end), floor, knows_pairs_, limit,
                                             narrow, outliers_)) {
      tile_.has_many_outliers = knows_pairs_;
      return nullptr;
    }
    first = last;
  }
  return narrow;
}

void NarrowedTile::Repair(const WeightRows& rows) const {
  HWY_DYNAMIC_DISPATCH(AddOutliers)(tile_.shape, outliers_, rows.rows, tile_.sums, tile_.stop);
  SetFloors();
}

void NarrowedTile::SetFloors() const {
  for (Segment& segment : tile_.segments) segment.floor = Floor(segment);
}

bool SurvivedFloat(std::span<const int32_t> sums) {
  return HWY_DYNAMIC_DISPATCH(SurvivedFloat)(sums);
}

}  // namespace octavo::product
#endif
