// Inputs rounded to int8, times the codes themselves. For each chunk, in order:
//
//   sum += (sum(integer * code) - zero * sum(integer)) * (input scale * weight scale)
//
// Codes are multiplied 4 bits at a time. A 16-bit lane then gathers 16 of a chunk's products, at
// most 16 * 15 * 127 = 30,480, so nothing saturates. The whole of a chunk stays below 2^24, so it
// is exact as a float too.

#include <algorithm>
#include <cstring>

#include "kernels/low_bit/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_bit/int8_panels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/low_bit/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::low_bit::HWY_NAMESPACE {
namespace {

using ShortTag = hn::Repartition<int16_t, FloatTag>;
using Shorts = hn::Vec<ShortTag>;

void QuantizeBlocks(const Format& format, const float* row, Int8Chunk* chunks) {
  using cpu::HWY_NAMESPACE::ForEachPart;
  const FloatTag d;
  const hn::Rebind<int8_t, FloatTag> bytes;
  for (int64_t first = 0; first < format.depth; first += format.block) {
    const int64_t size = std::min(format.block, format.depth - first);
    // As integers, magnitudes keep their order and NaN is the largest.
    auto largest = hn::Zero(IntTag());
    ForEachPart(d, size, [&](int64_t i, auto part) HWY_ATTR {
      largest = hn::Max(largest, hn::BitCast(IntTag(), hn::Abs(part.Load(row + first + i))));
    });
    const float range = hn::GetLane(hn::BitCast(d, hn::MaxOfLanes(IntTag(), largest)));
    // Infinity and NaN leave zeros, which their scale turns into NaN.
    const bool is_usable = range > 1e-36F && range <= hwy::HighestValue<float>();
    const Floats factor = hn::Set(d, is_usable ? 127 / range : 0);
    for (int64_t start = 0; start < format.block; start += Int8Chunk::kSize, chunks += kInt8Rows) {
      const int64_t count = is_usable ? std::min(Int8Chunk::kSize, size - start) : 0;
      if (count < Int8Chunk::kSize) chunks->integers = {};
      auto sum = hn::Zero(IntTag());
      ForEachPart(d, count, [&](int64_t i, auto part) HWY_ATTR {
        const auto integers = hn::NearestInt(hn::Mul(part.Load(row + first + start + i), factor));
        hn::StoreU(hn::DemoteTo(bytes, integers), bytes, &chunks->integers[i]);
        sum = hn::Add(sum, integers);
      });
      chunks->scale = range / 127;
      chunks->integer_sum = static_cast<float>(hn::ReduceSum(IntTag(), sum));
    }
  }
}

// Each column's four codes, the bytes of `codes`, times four inputs, added in pairs.
HWY_INLINE Shorts PairSums(Words codes, const int8_t* inputs) {
  int32_t four = 0;
  std::memcpy(&four, inputs, sizeof four);
  return hn::SatWidenMulPairwiseAdd(
      ShortTag(), hn::BitCast(hn::Repartition<uint8_t, FloatTag>(), codes),
      hn::BitCast(hn::Repartition<int8_t, FloatTag>(), hn::Set(IntTag(), four)));
}

HWY_INLINE void AddShorts(Shorts& sum, Shorts addend) {
  sum = hn::Add(sum, addend);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  // GCC would otherwise regroup the additions, and run out of registers.
  asm("" : "+v"(sum.raw));
#endif
}

// Adds one chunk's products with the high or the low halves of the bytes.
template <int kRows, int kVectors, bool kHigh>
HWY_INLINE void AddHalves(const uint32_t* from, const Int8Chunk* chunks, int64_t position,
                          Shorts* sums) {
  Words halves[kVectors];
  Unroll<kVectors>([&](auto i) HWY_ATTR {
    const Words words = hn::LoadU(WordTag(), from + i * kLanes);
    halves[i] = hn::And(kHigh ? hn::ShiftRight<4>(words) : words, hn::Set(WordTag(), 0x0F0F0F0F));
  });
  Unroll<kRows * kVectors>([&](auto i) HWY_ATTR {
    AddShorts(sums[i], PairSums(halves[i % kVectors], &chunks[i / kVectors].integers[position]));
  });
}

// The integer sums of a chunk that is `words` words deep.
template <int kBits, int kRows, int kVectors>
HWY_INLINE void SumChunk(const uint32_t* from, int64_t words, const Int8Chunk* chunks,
                         hn::Vec<IntTag>* totals) {
  Unroll<kBits / 4>([&](auto pass) HWY_ATTR {
    constexpr bool kHigh = decltype(pass)::value == 1;
    Shorts sums[kRows * kVectors];
    Unroll<kRows * kVectors>([&](auto i) HWY_ATTR { sums[i] = hn::Zero(ShortTag()); });
    for (int64_t word = 0; word < words; ++word) {
      const uint32_t* codes = from + word * kPanelWidth;
      if (kRows <= 2 && !kHigh) PrefetchAhead(codes);
      AddHalves<kRows, kVectors, kHigh>(codes, chunks, word * (32 / kBits), sums);
      if (kBits == 4) AddHalves<kRows, kVectors, true>(codes, chunks, word * 8 + 4, sums);
    }
    Unroll<kRows * kVectors>([&](auto i) HWY_ATTR {
      const auto wide =
          hn::WidenMulPairwiseAdd(IntTag(), sums[i], hn::Set(ShortTag(), kHigh ? 16 : 1));
      totals[i] = kHigh ? hn::Add(totals[i], wide) : wide;
    });
  });
}

template <int kBits, int kRows>
HWY_NOINLINE HWY_FLATTEN void SumInt8(const Format format, const uint32_t* panel,
                                      const Int8Chunk* all_chunks, float* HWY_RESTRICT stored) {
  constexpr int kVectors = std::min(kPanelVectors, kRows <= 2 ? 4 : 2);
  constexpr int64_t kChunkWords = Int8Chunk::kSize * kBits / 32;
  const FloatTag d;
  const int64_t words = format.block_words();
  const int64_t block_size = format.block_size();
  const uint32_t* end = panel + format.panel_size();
  for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
    const Int8Chunk* chunks = all_chunks;
    for (const uint32_t* block = panel; block < end; block += block_size) {
      const uint32_t* header = block + column;
      if (kRows <= 2) PrefetchAhead(header);
      if (kRows <= 2 && format.has_zeros) PrefetchAhead(header + kPanelWidth);
      for (int64_t word = 0; word < words; word += kChunkWords, chunks += kInt8Rows) {
        hn::Vec<IntTag> totals[kRows * kVectors];
        const uint32_t* from = header + format.header_size() + word * kPanelWidth;
        SumChunk<kBits, kRows, kVectors>(from, std::min(kChunkWords, words - word), chunks, totals);
        Unroll<kVectors>([&](auto i) HWY_ATTR {
          const Floats scale = LoadFloats(header + i * kLanes);
          const Floats zero = format.has_zeros ? LoadFloats(header + kPanelWidth + i * kLanes)
                                               : hn::Set(d, format.zero);
          Unroll<kRows>([&](auto row) HWY_ATTR {
            const Floats exact = hn::NegMulAdd(zero, hn::Set(d, chunks[row].integer_sum),
                                               hn::ConvertTo(d, totals[row * kVectors + i]));
            float* sum = stored + row * kPanelWidth + column + i * kLanes;
            const Floats unit = hn::Mul(hn::Set(d, chunks[row].scale), scale);
            hn::Store(hn::MulAdd(exact, unit, hn::Load(d, sum)), d, sum);
          });
        });
      }
    }
  }
}

void MultiplyInt8Rows(const PanelTile& tile, const Int8Chunk* chunks) {
  using Function = void (*)(Format, const uint32_t*, const Int8Chunk*, float*);
  static constexpr Function kFunctions[2][kInt8Rows] = {
      {SumInt8<4, 1>, SumInt8<4, 2>, SumInt8<4, 3>, SumInt8<4, 4>},
      {SumInt8<8, 1>, SumInt8<8, 2>, SumInt8<8, 3>, SumInt8<8, 4>}};
  HWY_ALIGN float sums[kInt8Rows * kPanelWidth] = {};
  kFunctions[tile.format->bits / 8][tile.rows - 1](*tile.format, tile.panel, chunks, sums);
  FinishTile(tile, sums);
}

}  // namespace
}  // namespace octavo::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::low_bit {
namespace {

HWY_EXPORT(QuantizeBlocks);
HWY_EXPORT(MultiplyInt8Rows);

}  // namespace

void QuantizeRow(const Format& format, const float* row, Int8Chunk* chunks) {
  HWY_DYNAMIC_DISPATCH(QuantizeBlocks)(format, row, chunks);
}

void MultiplyInt8(const PanelTile& tile, const Int8Chunk* chunks) {
  HWY_DYNAMIC_DISPATCH(MultiplyInt8Rows)(tile, chunks);
}

}  // namespace octavo::low_bit
#endif
