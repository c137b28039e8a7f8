#include "kernels/cpu/pool.h"

#include <algorithm>
#include <limits>

#include "kernels/parallel.h"
#include "kernels/stop_pacer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

// A reducer folds the taps of a window, one vector of channels at a time.
template <typename T>
struct Maximum {
  using Element = T;
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  V Start() const {
    using Limits = std::numeric_limits<T>;
    return hn::Set(D(), Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  }
  V Load(auto part, const T* from) const { return part.Load(from); }
  V Combine(V a, V b) const { return hn::Max(a, b); }
  void Store(auto part, V value, int64_t /*taps*/, float /*divisor*/, T* to) const {
    part.Store(value, to);
  }
};

struct FloatAverage {
  using Element = float;
  using D = hn::ScalableTag<float>;
  using V = hn::Vec<D>;

  V Start() const { return hn::Zero(D()); }
  V Load(auto part, const float* from) const { return part.Load(from); }
  V Combine(V a, V b) const { return hn::Add(a, b); }
  void Store(auto part, V sum, int64_t /*taps*/, float divisor, float* to) const {
    part.Store(hn::Div(sum, hn::Set(D(), divisor)), to);
  }
};

// Works on uint8, which int8 becomes when its top bit is flipped.
struct QuantizedAverage {
  using Element = uint8_t;
  using D = hn::ScalableTag<int32_t>;
  using V = hn::Vec<D>;
  using Bytes = hn::Rebind<uint8_t, D>;

  static hn::Vec<Bytes> Flip(hn::Vec<Bytes> bytes, const Quantization& quantization) {
    return hn::Xor(bytes, hn::Set(Bytes(), static_cast<uint8_t>(-quantization.min())));
  }
  V Start() const { return hn::Zero(D()); }
  V Load(auto part, const uint8_t* from) const {
    return hn::PromoteTo(D(), Flip(part.template As<uint8_t>().Load(from), input));
  }
  V Combine(V a, V b) const { return hn::Add(a, b); }
  void Store(auto part, V sum, int64_t taps, float divisor, uint8_t* to) const {
    const hn::RebindToFloat<D> df;
    const auto zeros = static_cast<int32_t>(taps) * (input.zero_point - input.min());
    const auto centered = hn::ConvertTo(df, hn::Sub(sum, hn::Set(D(), zeros)));
    // Dividing last keeps a tie exact when the two scales are equal.
    const auto steps = hn::Div(hn::Mul(centered, hn::Set(df, ratio)), hn::Set(df, divisor));
    const V rounded = hn::NearestInt(hn::Clamp(steps, hn::Set(df, -512), hn::Set(df, 512)));
    const V shifted = hn::Add(rounded, hn::Set(D(), output.zero_point - output.min()));
    part.template As<uint8_t>().Store(Flip(hn::DemoteTo(Bytes(), shifted), output), to);
  }

  Quantization input;
  Quantization output;
  float ratio = input.scale / output.scale;
};

// Computes rows [begin, end) of the output, counted over batch, depth and height.
template <typename Reducer>
void PoolRows(const PoolShape& shape, const Reducer reducer, const void* input, void* output,
              int64_t begin, int64_t end, const Stop* stop) {
  StopPacer pacer(stop);
  using T = Reducer::Element;
  const auto [depth, height, width] = shape.window.axes;
  const int64_t channels = shape.channels;
  const int64_t line = width.input * channels;
  const int64_t plane = height.input * line;
  for (int64_t row = begin; row < end; ++row) {
    const TapRange z = TapsAt(depth, row / height.output % depth.output);
    const TapRange y = TapsAt(height, row % height.output);
    const int64_t image = row / height.output / depth.output;
    const T* rows =
        static_cast<const T*>(input) + (image * depth.input + z.first) * plane + y.first * line;
    for (int64_t column = 0; column < width.output; ++column) {
      const TapRange x = TapsAt(width, column);
      const int64_t taps = z.count * y.count * x.count;
      if (!pacer.Allows(z.count * y.count * (x.count + 1) * channels)) return;
      const auto divisor = static_cast<float>(std::max<int64_t>(
          shape.counts_padding ? z.padded_count * y.padded_count * x.padded_count : taps, 1));
      T* to = static_cast<T*>(output) + (row * width.output + column) * channels;
      ForEachPart(typename Reducer::D(), channels, [&](int64_t channel, auto part) HWY_ATTR {
        auto total = reducer.Start();
        for (int64_t i = 0; i < z.count; ++i) {
          for (int64_t j = 0; j < y.count; ++j) {
            const T* from = rows + i * depth.dilation * plane + j * height.dilation * line +
                            x.first * channels + channel;
            // A result per line shortens the dependency chain, and a float sum's error.
            auto partial = reducer.Start();
            for (int64_t k = 0; k < x.count; ++k) {
              partial = reducer.Combine(partial,
                                        reducer.Load(part, from + k * width.dilation * channels));
            }
            total = reducer.Combine(total, partial);
          }
        }
        reducer.Store(part, total, taps, divisor, to + channel);
      });
    }
  }
}

void MaxRows(const PoolShape& shape, DataType type, const void* input, void* output, int64_t begin,
             int64_t end, const Stop* stop) {
  if (type == DataType::kUint8) {
    PoolRows(shape, Maximum<uint8_t>(), input, output, begin, end, stop);
  } else if (type == DataType::kInt8) {
    PoolRows(shape, Maximum<int8_t>(), input, output, begin, end, stop);
  } else {
    PoolRows(shape, Maximum<float>(), input, output, begin, end, stop);
  }
}

void AverageRows(const PoolShape& shape, const float* input, float* output, int64_t begin,
                 int64_t end, const Stop* stop) {
  PoolRows(shape, FloatAverage(), input, output, begin, end, stop);
}

// Images [begin, end) of a pool whose one window is the whole image, read from start to end.
void AverageWholeImages(const PoolShape& shape, const QuantizedAverage& average,
                        const uint8_t* input, uint8_t* output, int64_t begin, int64_t end) {
  // So many bytes add up within 16 bits.
  constexpr int64_t kRun = 256;
  constexpr int64_t kChannels = 512;
  const hn::ScalableTag<uint16_t> d;
  const auto flip = hn::Set(d, SignFlip(average.input.type));
  const int64_t positions = shape.window.input_positions();
  const int64_t channels = shape.channels;
  for (int64_t image = begin; image < end; ++image) {
    for (int64_t first = 0; first < channels; first += kChannels) {
      const int64_t count = std::min(kChannels, channels - first);
      int32_t sums[kChannels] = {};
      for (int64_t start = 0; start < positions; start += kRun) {
        const uint8_t* pixels = input + (image * positions + start) * channels + first;
        const int64_t size = std::min(kRun, positions - start) * channels;
        HWY_ALIGN uint16_t run[kChannels];
        ForEachPart(d, count, [&](int64_t c, auto part) HWY_ATTR {
          auto sum = hn::Zero(d);
          for (int64_t i = c; i < size; i += channels) {
            const auto bytes = part.template As<uint8_t>().Load(pixels + i);
            sum = hn::Add(sum, hn::Xor(hn::PromoteTo(d, bytes), flip));
          }
          hn::Store(sum, d, run + c);
        });
        for (int64_t c = 0; c < count; ++c) sums[c] += run[c];
      }
      ForEachPart(QuantizedAverage::D(), count, [&](int64_t c, auto part) HWY_ATTR {
        average.Store(part, part.Load(sums + c), positions, static_cast<float>(positions),
                      output + image * channels + first + c);
      });
    }
  }
}

void QuantizedAverageRows(const PoolShape& shape, const Quantization& from, const void* input,
                          const Quantization& to, void* output, int64_t begin, int64_t end,
                          const Stop* stop) {
  const auto is_whole = [](const WindowAxis& axis) {
    return axis.output == 1 && axis.pad_before == 0 && axis.kernel == axis.input &&
           axis.dilation == 1;
  };
  if (std::ranges::all_of(shape.window.axes, is_whole)) {
    return AverageWholeImages(shape, {from, to}, static_cast<const uint8_t*>(input),
                              static_cast<uint8_t*>(output), begin, end);
  }
  PoolRows(shape, QuantizedAverage{from, to}, input, output, begin, end, stop);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(MaxRows);
HWY_EXPORT(AverageRows);
HWY_EXPORT(QuantizedAverageRows);

void ForEachRow(const PoolShape& shape, absl::FunctionRef<void(int64_t, int64_t)> body) {
  constexpr int64_t kLoadsPerThread = 1 << 16;
  const auto& [depth, height, width] = shape.window.axes;
  ParallelFor(shape.batch * depth.output * height.output,
              kLoadsPerThread / shape.window.taps() / (width.output * shape.channels), body);
}

}  // namespace

void MaxPool(const PoolShape& shape, DataType type, const void* input, void* output,
             const Stop* stop) {
  ForEachRow(shape, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(MaxRows)(shape, type, input, output, begin, end, stop);
  });
}

void AveragePool(const PoolShape& shape, const float* input, float* output, const Stop* stop) {
  ForEachRow(shape, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(AverageRows)(shape, input, output, begin, end, stop);
  });
}

void AveragePool(const PoolShape& shape, const Quantization& from, const void* input,
                 const Quantization& to, void* output, const Stop* stop) {
  ForEachRow(shape, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(QuantizedAverageRows)(shape, from, input, to, output, begin, end, stop);
  });
}

}  // namespace octavo::cpu
#endif
