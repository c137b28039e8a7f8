// Decodes weights to exactly the floats that their definition gives. Each sum is then one chain of
// multiply-adds in the order of its terms, as in cpu::MultiplyTile, so both give the same bytes.

#include <algorithm>

#include "kernels/cpu/float_tile.h"
#include "kernels/low_bit/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_bit/float_panels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/low_bit/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::low_bit::HWY_NAMESPACE {
namespace {

enum class Rule : uint8_t { kOneZero, kOwnZeros, kLevels };

HWY_INLINE Floats LookUp(const float* levels, hn::Vec<IntTag> codes) {
  const FloatTag d;
#if HWY_TARGET <= HWY_AVX3
  return hn::TableLookupLanes(hn::LoadU(d, levels), hn::IndicesFromVec(d, codes));
#elif HWY_TARGET == HWY_AVX2
  return hn::TwoTablesLookupLanes(d, hn::LoadU(d, levels), hn::LoadU(d, levels + 8),
                                  hn::IndicesFromVec(d, codes));
#else
  return hn::GatherIndex(d, levels, codes);
#endif
}

// For one block of one vector of columns.
template <int kBits, Rule kRule>
class Decoder {
 public:
  static constexpr int kWordCodes = 32 / kBits;

  HWY_INLINE void Start(const Format& format, const uint32_t* header) {
    scale_ = LoadFloats(header);
    zero_ = kRule == Rule::kOwnZeros ? LoadFloats(header + kPanelWidth)
                                     : hn::Set(FloatTag(), format.zero);
    if (kFuses) zero_ = hn::Mul(zero_, scale_);
  }

  template <int kPosition>
  HWY_INLINE Floats Weights(const Format& format, Words words) const {
    constexpr int kShift = CodeShift(kBits, kPosition);
    if constexpr (kShift > 0) words = hn::ShiftRight<kShift>(words);
    if (kShift + kBits < 32) words = hn::And(words, hn::Set(WordTag(), (1 << kBits) - 1));
    const auto codes = hn::BitCast(IntTag(), words);
    if (kRule == Rule::kLevels) return hn::Mul(LookUp(format.levels->data(), codes), scale_);
    const Floats values = hn::ConvertTo(FloatTag(), codes);
    return kFuses ? hn::MulSub(values, scale_, zero_) : hn::Mul(hn::Sub(values, zero_), scale_);
  }

 private:
  // A power of two times the scale is exact, so code * scale - zero * scale still rounds once.
  static constexpr bool kFuses = kRule == Rule::kOneZero && HWY_NATIVE_FMA;

  Floats scale_;
  Floats zero_;
};

template <typename Body>
HWY_INLINE void WithDecoder(const Format& format, const Body& body) {
  if (format.levels != nullptr) {
    body(static_cast<Decoder<4, Rule::kLevels>*>(nullptr));
  } else if (format.bits == 4 && format.has_zeros) {
    body(static_cast<Decoder<4, Rule::kOwnZeros>*>(nullptr));
  } else if (format.bits == 4) {
    body(static_cast<Decoder<4, Rule::kOneZero>*>(nullptr));
  } else if (format.has_zeros) {
    body(static_cast<Decoder<8, Rule::kOwnZeros>*>(nullptr));
  } else {
    body(static_cast<Decoder<8, Rule::kOneZero>*>(nullptr));
  }
}

template <typename Decode>
HWY_NOINLINE HWY_FLATTEN void ExpandWith(const Format format, const uint32_t* panel,
                                         float* weights) {
  constexpr int64_t kWidth = cpu::kPanelColumns;
  const int64_t half = ExpandedDepth(format) * kWidth;
  const int64_t words = format.block_words();
  const int64_t block_size = format.block_size();
  // A block's last word may spill into the rows of the next, which then overwrites them.
  for (int64_t k = 0; k < format.depth; k += format.block, panel += block_size) {
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      Decode decoder;
      decoder.Start(format, panel + column);
      const uint32_t* from = panel + format.header_size() + column;
      float* to = weights + column / kWidth * half + k * kWidth + column % kWidth;
      for (int64_t word = 0; word < words; ++word, from += kPanelWidth) {
        const Words codes = hn::LoadU(WordTag(), from);
        Unroll<Decode::kWordCodes>([&](auto position) HWY_ATTR {
          hn::Store(decoder.template Weights<position()>(format, codes), FloatTag(), to);
          to += kWidth;
        });
      }
    }
  }
}

template <typename Decode, int kRows>
HWY_NOINLINE HWY_FLATTEN void SumFloatsWith(const Format format, const uint32_t* panel,
                                            const float* inputs, float* stored) {
  constexpr int kVectors = std::min(kPanelVectors, 4);
  const FloatTag d;
  const int64_t words = format.block_words();
  const int64_t blocks = format.blocks();
  const int64_t row_step = blocks * words * Decode::kWordCodes;
  for (int64_t column = 0; column < kPanelWidth; column += kVectors * kLanes) {
    Floats sums[kRows * kVectors];
    Unroll<kRows * kVectors>([&](auto i) HWY_ATTR { sums[i] = hn::Zero(d); });
    const uint32_t* from = panel + column;
    const float* input = inputs;
    for (int64_t block = 0; block < blocks; ++block) {
      Decode decoders[kVectors];
      Unroll<kVectors>([&](auto i) HWY_ATTR { decoders[i].Start(format, from + i * kLanes); });
      from += format.header_size();
      for (int64_t word = 0; word < words; ++word, from += kPanelWidth) {
        PrefetchAhead(from);
        Unroll<Decode::kWordCodes>([&](auto position) HWY_ATTR {
          Unroll<kVectors>([&](auto i) HWY_ATTR {
            const Floats weights = decoders[i].template Weights<decltype(position)::value>(
                format, hn::LoadU(WordTag(), from + i * kLanes));
            Unroll<kRows>([&](auto row) HWY_ATTR {
              Floats& sum = sums[row * kVectors + i];
              sum = hn::MulAdd(hn::Set(d, input[row * row_step]), weights, sum);
            });
          });
          ++input;
        });
      }
    }
    Unroll<kRows * kVectors>([&](auto i) HWY_ATTR {
      hn::Store(sums[i], d, stored + i / kVectors * kPanelWidth + column + i % kVectors * kLanes);
    });
  }
}

void ExpandOnePanel(const Format& format, const uint32_t* panel, float* weights) {
  WithDecoder(format,
              [&]<typename Decode>(Decode*) { ExpandWith<Decode>(format, panel, weights); });
}

void MultiplyFloatRows(const PanelTile& tile, const float* inputs) {
  static_assert(kMaxDirectRows == 2);
  HWY_ALIGN float sums[kMaxDirectRows * kPanelWidth];
  WithDecoder(*tile.format, [&]<typename Decode>(Decode*) {
    (tile.rows == 1 ? SumFloatsWith<Decode, 1> : SumFloatsWith<Decode, 2>)(*tile.format, tile.panel,
                                                                           inputs, sums);
  });
  FinishTile(tile, sums);
}

}  // namespace
}  // namespace octavo::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::low_bit {
namespace {

HWY_EXPORT(ExpandOnePanel);
HWY_EXPORT(MultiplyFloatRows);

}  // namespace

void ExpandPanel(const Format& format, const uint32_t* panel, float* weights) {
  HWY_DYNAMIC_DISPATCH(ExpandOnePanel)(format, panel, weights);
}

void MultiplyFloats(const PanelTile& tile, const float* inputs) {
  HWY_DYNAMIC_DISPATCH(MultiplyFloatRows)(tile, inputs);
}

}  // namespace octavo::low_bit
#endif
