#include "graph/passes/quantized_value.h"

#include <cmath>

#include "graph/ops/integer_product.h"
#include "graph/ops/quantize_linear.h"

namespace octavo {

namespace {

// Of 8 or 16 bits.
std::optional<Quantization> FormatOfAnyWidth(const Editor& editor, const Node* node) {
  using enum LinearQuantizationOp::Input;
  const auto* op = node ? dynamic_cast<const LinearQuantizationOp*>(node->op.get()) : nullptr;
  if (op == nullptr || op->attributes().precision == DataType::kFloat16) return std::nullopt;
  DataType real = editor.info(node->inputs[kData]).type;
  DataType integer = editor.info(node->outputs[0]).type;
  if (op->name() == kDequantize) std::swap(real, integer);
  const std::optional<float> scale = editor.Scalar(node->inputs[kScale]);
  const std::optional<float> zero_point =
      node->input(kZeroPoint) == kOmitted ? 0 : editor.Scalar(node->inputs[kZeroPoint]);
  // Within these bounds the ratio of two scales is a normal float, as fused arithmetic assumes.
  if (real != DataType::kFloat32 || ElementSize(integer) > 2 || !zero_point || !scale ||
      !(*scale > 1e-18F && *scale < 1e18F)) {
    return std::nullopt;
  }
  return Quantization{integer, *scale, static_cast<int32_t>(*zero_point)};
}

}  // namespace

std::optional<Quantization> FormatOf(const Editor& editor, const Node* node) {
  const std::optional<Quantization> format = FormatOfAnyWidth(editor, node);
  return format && IsEightBit(format->type) ? format : std::nullopt;
}

std::vector<ValueId> IntegerProductInputs(const Node& input, const Node& weights) {
  using enum IntegerProductOp::Input;
  std::vector<ValueId> inputs(kInputCount, kOmitted);
  inputs[kInput] = input.inputs[0];
  inputs[kInputScale] = input.inputs[1];
  inputs[kInputZeroPoint] = input.input(2);
  inputs[kWeights] = weights.inputs[0];
  inputs[kScale] = weights.inputs[1];
  inputs[kWeightZeroPoint] = weights.input(2);
  return inputs;
}

std::optional<RoundedValue> RoundingBetween(const Editor& editor, const Node* quantize,
                                            const Node* dequantize) {
  const std::optional<Quantization> format = FormatOfAnyWidth(editor, quantize);
  if (!format || format != FormatOfAnyWidth(editor, dequantize) ||
      quantize->op->name() != kQuantize || dequantize->op->name() != kDequantize) {
    return std::nullopt;
  }
  const int32_t count = 1 << 8 * ElementSize(format->type);
  const bool is_signed = format->type == DataType::kInt8 || format->type == DataType::kInt16;
  const int32_t low = (is_signed ? -count / 2 : 0) - format->zero_point;
  return RoundedValue{quantize->inputs[0],
                      format->scale,
                      {static_cast<float>(low), static_cast<float>(low + count - 1)}};
}

std::optional<QuantizedValue> QuantizedSource(const Editor& editor, ValueId id) {
  const Node* node = editor.Producer(id, kDequantize);
  const std::optional<Quantization> format = FormatOf(editor, node);
  if (!format) return std::nullopt;
  return QuantizedValue{node->inputs[0], *format};
}

std::optional<QuantizedValue> QuantizedResult(const Editor& editor, ValueId id) {
  const Node* node = editor.SoleConsumer(id, kQuantize);
  const std::optional<Quantization> format = FormatOf(editor, node);
  if (!format) return std::nullopt;
  return QuantizedValue{node->outputs[0], *format};
}

std::optional<Clamp> ClampOf(const Editor& editor, const Node* node) {
  if (node == nullptr || editor.info(node->outputs[0]).type != DataType::kFloat32) {
    return std::nullopt;
  }
  if (node->op->name() == "Relu") return Clamp{.min = 0};
  if (node->op->name() != "Clip") return std::nullopt;
  Clamp clamp;
  for (const auto& [index, bound] : {std::pair(1, &clamp.min), std::pair(2, &clamp.max)}) {
    if (node->input(index) == kOmitted) continue;
    const std::optional<float> value = editor.Scalar(node->inputs[index]);
    if (!value || std::isnan(*value)) return std::nullopt;
    *bound = *value;
  }
  return clamp;
}

}  // namespace octavo
