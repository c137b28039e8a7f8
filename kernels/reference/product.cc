#include "kernels/reference/product.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "kernels/errors.h"
#include "kernels/stop_pacer.h"

namespace octavo::reference {
namespace {

int64_t ReadByte(DataType type, const void* values, int64_t index) {
  return type == DataType::kInt8 ? int64_t{static_cast<const int8_t*>(values)[index]}
                                 : int64_t{static_cast<const uint8_t*>(values)[index]};
}

// The input position that a tap of an output position reads, or -1 for padding.
int64_t InputPosition(const Window& window, int64_t output, int64_t tap) {
  int64_t position = 0;
  int64_t stride = 1;
  for (int i = 2; i >= 0; --i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t at =
        output % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_before;
    if (at < 0 || at >= axis.input) return -1;
    position += at * stride;
    stride *= axis.input;
    output /= axis.output;
    tap /= axis.kernel;
  }
  return position;
}

int64_t Sum(const ProductShape& shape, const ProductWeights& weights,
            const ProductOperands& operands, int64_t position, int64_t channel, StopPacer& pacer) {
  const Window& window = shape.window;
  const int64_t entry = position / window.output_positions();
  const auto zero_byte = ValueFor<uint8_t>(operands.input_zero_points, entry, shape.batch, 0);
  const int64_t input_zero = ReadByte(operands.input_type, &zero_byte, 0);
  const int64_t weight_zero = ValueFor(weights.zero_points, channel, shape.channels(), 0);
  int64_t sum = 0;
  for (int64_t tap = 0; tap < window.taps() && pacer.Allows(shape.group_inputs); ++tap) {
    const int64_t at = InputPosition(window, position % window.output_positions(), tap);
    if (at < 0) continue;
    const int64_t first = (entry * window.input_positions() + at) * shape.input_channels() +
                          channel / shape.group_outputs * shape.group_inputs;
    for (int64_t i = 0; i < shape.group_inputs; ++i) {
      const int64_t weight = (tap * shape.group_inputs + i) * shape.channels() + channel;
      sum += (ReadByte(operands.input_type, operands.input, first + i) - input_zero) *
             (ReadByte(weights.type, weights.values, weight) - weight_zero);
    }
  }
  return sum;
}

double Clamped(double value, const Clamp& clamp) {
  return std::min<double>(std::max<double>(value, clamp.min), clamp.max);
}

double Rounded(double value, const std::optional<Quantization>& format) {
  return format ? format->Dequantize(format->Quantize(static_cast<float>(value))) : value;
}

double Finish(double value, const Epilogue& epilogue, const void* residual, int64_t index) {
  if (epilogue.gelu) value *= (1 + std::erf(value / std::numbers::sqrt2)) / 2;
  value = Rounded(Clamped(value, epilogue.activation), epilogue.inner);
  if (residual != nullptr) {
    const DataType type = epilogue.residual.type;
    value +=
        IsEightBit(type)
            ? epilogue.residual.Dequantize(static_cast<int32_t>(ReadByte(type, residual, index)))
            : static_cast<const float*>(residual)[index];
  }
  return Clamped(value, epilogue.clamp);
}

void Store(double value, const Epilogue& epilogue, void* output, int64_t index) {
  const Quantization& format = epilogue.output;
  if (format.type == DataType::kFloat32) {
    static_cast<float*>(output)[index] = static_cast<float>(value);
  } else if (format.type == DataType::kInt32) {
    using Limits = std::numeric_limits<int32_t>;
    static_cast<int32_t*>(output)[index] = static_cast<int32_t>(
        std::fmin(std::fmax(std::nearbyint(value), Limits::min()), Limits::max()));
  } else {
    const uint8_t byte = format.Quantize(static_cast<float>(value));
    static_cast<uint8_t*>(output)[index] = epilogue.table ? (*epilogue.table)[byte] : byte;
  }
}

}  // namespace

absl::Status SumOverflow(int64_t sum, int64_t channel) {
  return Invalid("a sum in channel ", channel, " is ", sum, ", which overflows int32");
}

absl::Status IntegerProduct(const ProductShape& shape, const ProductWeights& weights,
                            const ProductOperands& operands, const Epilogue& epilogue) {
  const int64_t channels = shape.channels();
  const bool is_scaled = !operands.scales.empty() && epilogue.integer_stages == nullptr;
  std::vector<int64_t> sums(channels);
  StopPacer pacer(operands.stop);
  for (int64_t position = 0; position < shape.positions(); ++position) {
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t products = Sum(shape, weights, operands, position, c, pacer);
      if (pacer.stopped()) return operands.stop->Check();
      sums[c] = products + ValueFor(operands.integer_bias, c, channels, 0);
      const int64_t bounded = is_scaled ? products : sums[c];
      if (!std::in_range<int32_t>(bounded)) return SumOverflow(bounded, c);
    }
    const int64_t first = position * channels;
    if (epilogue.integer_stages != nullptr) {
      const auto* residual = static_cast<const std::byte*>(operands.residual);
      epilogue.integer_stages->Apply(
          std::vector<int32_t>(sums.begin(), sums.end()).data(), 0, channels,
          residual == nullptr ? nullptr : residual + first * ElementSize(epilogue.residual.type),
          static_cast<std::byte*>(operands.output) + first * ElementSize(epilogue.output.type));
      continue;
    }
    const double input_scale = ValueFor(operands.input_scales, position, shape.positions(), 1.0F);
    for (int64_t c = 0; c < channels; ++c) {
      const double scaled =
          static_cast<double>(sums[c]) * input_scale * ValueFor(operands.scales, c, channels, 1.0F);
      const double value =
          Rounded(scaled, epilogue.unbiased) + ValueFor(operands.bias, c, channels, 0.0F);
      Store(Finish(value, epilogue, operands.residual, first + c), epilogue, operands.output,
            first + c);
    }
  }
  return absl::OkStatus();
}

}  // namespace octavo::reference
