#include "kernels/product/requantize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "kernels/cpu/quantize.h"
#include "kernels/product/gather.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/requantize.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/bytes-inl.h"
#include "kernels/cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using cpu::HWY_NAMESPACE::Gelu;
using cpu::HWY_NAMESPACE::kBlockSize;
using cpu::HWY_NAMESPACE::PartialBlock;
using cpu::HWY_NAMESPACE::RealBlock;
using cpu::HWY_NAMESPACE::Reals;
using cpu::HWY_NAMESPACE::RealTag;
using cpu::HWY_NAMESPACE::Splat;
using cpu::HWY_NAMESPACE::StepReader;
using cpu::HWY_NAMESPACE::StepWriter;
using cpu::HWY_NAMESPACE::WholeTag;

// The real size of one unit of the output, and of the value before any inner rounding.
float OutputUnit(const Epilogue& epilogue) {
  return IsEightBit(epilogue.output.type) ? epilogue.output.scale : 1;
}
float FirstUnit(const Epilogue& epilogue) {
  return epilogue.inner ? epilogue.inner->scale : OutputUnit(epilogue);
}

// Whether the bias is added, and a GELU taken, before the value is put in those units.
bool PassesThroughReals(const Epilogue& epilogue) { return epilogue.gelu || epilogue.unbiased; }

// Empty if it changes nothing.
std::optional<Clamp> InUnits(const Clamp& clamp, float unit) {
  if (clamp == Clamp()) return std::nullopt;
  return Clamp{clamp.min / unit, clamp.max / unit};
}

template <typename T>
void Repeat(T* values, int64_t channels, int64_t period) {
  for (int64_t done = channels; done < period; done *= 2) {
    std::copy_n(values, std::min(done, period - done), values + done);
  }
  // A last, partial block reads these, and leftover bits could make slow subnormal floats.
  std::fill_n(values + period, kBlockSize, 0);
}

template <typename T>
void Spread(std::span<const T> values, T omitted, int64_t channels, T* out) {
  if (values.size() > 1) {
    std::ranges::copy(values, out);
  } else {
    std::fill_n(out, channels, values.empty() ? omitted : values[0]);
  }
}

// How many times the channels repeat in a full period.
int64_t CountRepeats(int64_t channels) {
  const int64_t repeats = channels > 512 ? 1 : kBlockSize / std::gcd(channels, kBlockSize);
  return repeats * CeilDiv(512, repeats * channels);
}

void SetScales(const ProductOperands& operands, const Epilogue& epilogue, float input_scale,
               ChannelTerms& terms) {
  const int64_t channels = terms.channels;
  terms.has_addends = !operands.bias.empty();
  float* HWY_RESTRICT multipliers = terms.multipliers;
  float* HWY_RESTRICT addends = terms.addends;
  Spread(operands.scales, 1.0F, channels, multipliers);
  Spread(operands.bias, 0.0F, channels, addends);
  if (FoldsInputScale(epilogue)) {
    const float bias_unit = PassesThroughReals(epilogue) ? 1 : FirstUnit(epilogue);
    const float unit = epilogue.unbiased ? epilogue.unbiased->scale : bias_unit;
    for (int64_t c = 0; c < channels; ++c) {
      multipliers[c] = input_scale * multipliers[c] / unit;
      addends[c] /= bias_unit;
    }
  }
  Repeat(multipliers, channels, terms.period);
  Repeat(addends, channels, terms.period);
}

void SetOffsets(std::span<const int32_t> bias, uint32_t zero_point, const uint32_t* centred_sums,
                uint32_t floor, const uint32_t* row_sums, ChannelTerms& terms) {
  const int64_t channels = terms.channels;
  uint32_t* HWY_RESTRICT offsets = terms.offsets;
  Spread(bias, 0, channels, reinterpret_cast<int32_t*>(offsets));
  for (int64_t c = 0; c < channels; ++c) {
    offsets[c] += floor * row_sums[c] - zero_point * centred_sums[c];
  }
  Repeat(offsets, channels, terms.period);
}

// The forms that models spend their time in have loops with no tests in them. Those that give
// floats have no rounding or clamp.
enum class Form : uint8_t {
  kQuantize,
  kQuantizedResidual,
  kFloat,
  kFloatResidual,
  kFloatGelu,
  kAny,
};

template <Form kForm, bool kHasAddends>
class BlockFinisher {
 public:
  BlockFinisher(const ChannelTerms& terms, const Epilogue& epilogue, bool has_residual)
      : offsets_(reinterpret_cast<const int32_t*>(terms.offsets)),
        multipliers_(terms.multipliers),
        addends_(terms.addends),
        output_type_(epilogue.output.type),
        has_unbiased_(epilogue.unbiased.has_value()),
        has_gelu_(epilogue.gelu),
        has_inner_(epilogue.inner.has_value()),
        has_residual_(has_residual),
        has_byte_residual_(IsEightBit(epilogue.residual.type)),
        activation_(InUnits(epilogue.activation, FirstUnit(epilogue))),
        clamp_(InUnits(epilogue.clamp, OutputUnit(epilogue))),
        input_scale_(Splat(1)),
        first_unit_(Splat(FirstUnit(epilogue))),
        inner_ratio_(Splat(FirstUnit(epilogue) / OutputUnit(epilogue))),
        residual_ratio_(
            Splat((has_byte_residual_ ? epilogue.residual.scale : 1) / OutputUnit(epilogue))),
        unbiased_unit_(Splat(epilogue.unbiased.value_or(Quantization()).scale)),
        unbiased_(epilogue.unbiased.value_or(Quantization())),
        inner_(epilogue.inner.value_or(Quantization()), activation_.value_or(Clamp())),
        residual_(epilogue.residual),
        output_(epilogue.output,
                (kForm == Form::kQuantize ? activation_.value_or(Clamp()) : Clamp())
                    .Then(clamp_.value_or(Clamp()))) {}

  void set_input_scale(float scale) { input_scale_ = Splat(scale); }

  // One block, whose first channel is term number `term`.
  HWY_INLINE void operator()(const int32_t* sums, int64_t term, const uint8_t* residual,
                             uint8_t* output) const {
    RealBlock block = RealBlock::Of([&](int64_t i) HWY_ATTR {
      const WholeTag d;
      Reals value = hn::ConvertTo(
          RealTag(), hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, offsets_ + term + i)));
      if constexpr (kForm > Form::kQuantizedResidual) value = hn::Mul(value, input_scale_);
      value = hn::Mul(value, hn::LoadU(RealTag(), multipliers_ + term + i));
      if (kForm == Form::kAny && has_unbiased_)
        value = hn::Mul(unbiased_.Round(value), unbiased_unit_);
      if constexpr (!kHasAddends) return value;
      return hn::Add(value, hn::LoadU(RealTag(), addends_ + term + i));
    });
    if constexpr (kForm == Form::kQuantize) {
      output_.Write(block, output);
    } else if constexpr (kForm == Form::kQuantizedResidual) {
      output_.Write(AddBytes(RoundInner(block), residual), output);
    } else if constexpr (kForm == Form::kAny) {
      FinishAny(block, residual, output);
    } else {
      block.ForEach([&](Reals value, int64_t i) HWY_ATTR {
        if constexpr (kForm == Form::kFloatGelu) value = Gelu(RealTag(), value);
        if constexpr (kForm == Form::kFloatResidual) {
          value =
              hn::Add(value, hn::LoadU(RealTag(), reinterpret_cast<const float*>(residual) + i));
        }
        hn::StoreU(value, RealTag(), reinterpret_cast<float*>(output) + i);
      });
    }
  }

 private:
  // NaN passes through, as it does in the float operators that a clamp stands for.
  static HWY_INLINE RealBlock Clamped(const RealBlock& block, const std::optional<Clamp>& clamp) {
    if (!clamp) return block;
    return block.Map([&](Reals value, int64_t) HWY_ATTR {
      return hn::Min(Splat(clamp->max), hn::Max(Splat(clamp->min), value));
    });
  }

  HWY_INLINE RealBlock RoundInner(const RealBlock& block) const {
    return block.Map([&](Reals value, int64_t)
                         HWY_ATTR { return hn::Mul(inner_.Round(value), inner_ratio_); });
  }

  HWY_INLINE RealBlock AddBytes(const RealBlock& block, const uint8_t* residual) const {
    return block.Map([&](Reals value, int64_t i) HWY_ATTR {
      return hn::Add(value, hn::Mul(residual_.Read(residual + i), residual_ratio_));
    });
  }

  HWY_INLINE void FinishAny(RealBlock block, const uint8_t* residual, uint8_t* output) const {
    if (has_gelu_) {
      block = block.Map([&](Reals value, int64_t) HWY_ATTR { return Gelu(RealTag(), value); });
    }
    if ((has_gelu_ || has_unbiased_) && (has_inner_ || IsEightBit(output_type_))) {
      block = block.Map([&](Reals value, int64_t) HWY_ATTR { return hn::Div(value, first_unit_); });
    }
    block = has_inner_ ? RoundInner(block) : Clamped(block, activation_);
    if (has_residual_ && has_byte_residual_) {
      block = AddBytes(block, residual);
    } else if (has_residual_) {
      block = block.Map([&](Reals value, int64_t i) HWY_ATTR {
        const Reals summand = hn::LoadU(RealTag(), reinterpret_cast<const float*>(residual) + i);
        return hn::Add(value, hn::Mul(summand, residual_ratio_));
      });
    }
    if (IsEightBit(output_type_)) return output_.Write(block, output);
    Clamped(block, clamp_).ForEach([&](Reals value, int64_t i) HWY_ATTR {
      if (output_type_ == DataType::kFloat32) {
        hn::StoreU(value, RealTag(), reinterpret_cast<float*>(output) + i);
      } else {
        hn::StoreU(hn::NearestInt(value), WholeTag(), reinterpret_cast<int32_t*>(output) + i);
      }
    });
  }

  const int32_t* offsets_;
  const float* multipliers_;
  const float* addends_;
  DataType output_type_;
  bool has_unbiased_;
  bool has_gelu_;
  bool has_inner_;
  bool has_residual_;
  bool has_byte_residual_;
  std::optional<Clamp> activation_;
  std::optional<Clamp> clamp_;
  Reals input_scale_;
  Reals first_unit_;
  Reals inner_ratio_;
  Reals residual_ratio_;
  Reals unbiased_unit_;
  StepWriter unbiased_;
  StepWriter inner_;
  StepReader residual_;
  StepWriter output_;
};

// An array of elements of any size. A missing one has size 0.
template <typename Byte>
struct Elements {
  Byte* at(int64_t index) const { return bytes + index * size; }

  Byte* bytes;
  int64_t size;
};

template <typename Block>
HWY_INLINE void FinishStretch(const Block& finish, int64_t period, const int32_t* sums,
                              int64_t count, Elements<const uint8_t> residual,
                              Elements<uint8_t> output) {
  for (int64_t start = 0; start < count; start += period) {
    const int64_t end = std::min(start + period, count);
    int64_t i = start;
    // A block that runs on into the next period is overwritten by it.
    for (const int64_t stop = std::min(end, count - kBlockSize + 1); i < stop; i += kBlockSize) {
      finish(sums + i, i - start, residual.at(i), output.at(i));
    }
    if (i >= end) continue;
    PartialBlock<float> last_residual;
    PartialBlock<float> last_output;
    auto* const summands = reinterpret_cast<uint8_t*>(last_residual.values);
    std::copy(residual.at(i), residual.at(end), summands);
    finish(sums + i, i - start, summands, reinterpret_cast<uint8_t*>(last_output.values));
    std::memcpy(output.at(i), last_output.values, (end - i) * output.size);
  }
}

template <Form kForm, bool kHasAddends>
HWY_NOINLINE void Finish(std::span<const Stretch> stretches, const ChannelTerms& terms,
                         const Epilogue& epilogue, int64_t residual_size, int64_t output_size) {
  BlockFinisher<kForm, kHasAddends> finish(terms, epilogue, residual_size > 0);
  for (const Stretch& stretch : stretches) {
    finish.set_input_scale(stretch.input_scale);
    FinishStretch(finish, terms.period, stretch.sums, stretch.count,
                  {stretch.residual, residual_size}, {stretch.output, output_size});
  }
}

// sums + offsets, held within the whole numbers that `clamp` allows.
void FinishIntegers(const int32_t* sums, int64_t count, const ChannelTerms& terms,
                    const Clamp& clamp, int32_t* output) {
  const auto whole = [](double bound) {
    return static_cast<int32_t>(std::clamp<double>(std::nearbyint(bound), INT32_MIN, INT32_MAX));
  };
  const int32_t low = whole(clamp.min);
  const int32_t high = whole(clamp.max);
  const uint32_t* HWY_RESTRICT offsets = terms.offsets;
  for (int64_t start = 0; start < count; start += terms.period) {
    const int64_t length = std::min(terms.period, count - start);
    for (int64_t i = 0; i < length; ++i) {
      const auto sum = static_cast<int32_t>(sums[start + i] + offsets[i]);
      output[start + i] = std::min(std::max(sum, low), high);
    }
  }
}

void Requantize(std::span<const Stretch> stretches, const ChannelTerms& terms,
                const ProductOperands& operands, const Epilogue& epilogue) {
  const bool has_residual = operands.residual != nullptr;
  const int64_t residual_size = has_residual ? ElementSize(epilogue.residual.type) : 0;
  const int64_t output_size = ElementSize(epilogue.output.type);
  if (epilogue.integer_stages != nullptr) {
    for (const auto& [sums, count, residual, output, input_scale] : stretches) {
      FinishIntegers(sums, count, terms, {}, sums);
      for (int64_t i = 0; i < count; i += terms.channels) {
        epilogue.integer_stages->Apply(sums + i, 0, terms.channels, residual + i * residual_size,
                                       output + i * output_size);
      }
    }
    return;
  }
  const bool is_plain = !PassesThroughReals(epilogue) && !epilogue.inner && !has_residual;
  if (is_plain && epilogue.output.type == DataType::kInt32 && operands.input_scales.empty() &&
      operands.scales.empty() && operands.bias.empty()) {
    for (const Stretch& stretch : stretches) {
      FinishIntegers(stretch.sums, stretch.count, terms, epilogue.activation.Then(epilogue.clamp),
                     reinterpret_cast<int32_t*>(stretch.output));
    }
    return;
  }
  auto finish = Finish<Form::kAny, true>;
  if (output_size == 1 && is_plain) {
    finish = terms.has_addends ? Finish<Form::kQuantize, true> : Finish<Form::kQuantize, false>;
  } else if (output_size == 1 && residual_size == 1 && epilogue.inner &&
             !PassesThroughReals(epilogue)) {
    finish = terms.has_addends ? Finish<Form::kQuantizedResidual, true>
                               : Finish<Form::kQuantizedResidual, false>;
  } else if (epilogue.output.type == DataType::kFloat32 && !epilogue.unbiased && !epilogue.inner &&
             epilogue.activation == Clamp() && epilogue.clamp == Clamp()) {
    if (!has_residual) {
      finish = epilogue.gelu ? Finish<Form::kFloatGelu, true> : Finish<Form::kFloat, true>;
    } else if (!epilogue.gelu && epilogue.residual.type == DataType::kFloat32) {
      finish = Finish<Form::kFloatResidual, true>;
    }
  }
  finish(stretches, terms, epilogue, residual_size, output_size);
  if (!epilogue.table) return;
  for (const Stretch& stretch : stretches) {
    cpu::LookUp(*epilogue.table, stretch.output, stretch.count, stretch.output);
  }
}

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {

HWY_EXPORT(CountRepeats);
HWY_EXPORT(SetScales);
HWY_EXPORT(SetOffsets);
HWY_EXPORT(Requantize);

ChannelTerms MakeChannelTerms(int64_t channels, Scratch& scratch) {
  const size_t count =
      HWY_DYNAMIC_DISPATCH(CountRepeats)(channels) * channels + kSlack / sizeof(float);
  return {channels, channels, scratch.Take<uint32_t>(count), scratch.Take<float>(count),
          scratch.Take<float>(count)};
}

void SetPeriod(int64_t positions, ChannelTerms& terms) {
  terms.period =
      std::min(HWY_DYNAMIC_DISPATCH(CountRepeats)(terms.channels), positions) * terms.channels;
}

void SetScales(const ProductOperands& operands, const Epilogue& epilogue, float input_scale,
               ChannelTerms& terms) {
  HWY_DYNAMIC_DISPATCH(SetScales)(operands, epilogue, input_scale, terms);
}

void SetOffsets(std::span<const int32_t> bias, uint32_t zero_point, const uint32_t* centred_sums,
                uint32_t floor, const uint32_t* row_sums, ChannelTerms& terms) {
  HWY_DYNAMIC_DISPATCH(SetOffsets)(bias, zero_point, centred_sums, floor, row_sums, terms);
}

void Requantize(std::span<const Stretch> stretches, const ChannelTerms& terms,
                const ProductOperands& operands, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(Requantize)(stretches, terms, operands, epilogue);
}

}  // namespace octavo::product
#endif
