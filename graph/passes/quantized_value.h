// What the passes ask about the Quantize and Dequantize nodes around a value.
#pragma once

#include <optional>
#include <vector>

#include "graph/passes/editor.h"
#include "kernels/quantization.h"

namespace octavo {

inline constexpr std::string_view kQuantize = "QuantizeLinear";
inline constexpr std::string_view kDequantize = "DequantizeLinear";

// Of a node that converts between float32 and 8 bits with one constant zero point and one constant
// scale of ordinary size. Empty for any other node, and for null.
std::optional<Quantization> FormatOf(const Editor& editor, const Node* node);

struct QuantizedValue {
  ValueId bytes;
  Quantization format;
};

// What `id` is dequantized from.
std::optional<QuantizedValue> QuantizedSource(const Editor& editor, ValueId id);
// What `id` is quantized to, if nothing else reads it.
std::optional<QuantizedValue> QuantizedResult(const Editor& editor, ValueId id);

// The inputs of the IntegerProductOp that multiplies what two Dequantize nodes read.
std::vector<ValueId> IntegerProductInputs(const Node& input, const Node& weights);

// `real` is rounded to a whole number of steps, within bounds.
struct RoundedValue {
  ValueId real;
  float step;
  Clamp steps;
};

// Of a Quantize and a Dequantize with one format, of 8 or 16 bits. Empty for others, and for null.
std::optional<RoundedValue> RoundingBetween(const Editor& editor, const Node* quantize,
                                            const Node* dequantize);

// Of a float32 Relu, or Clip with constant bounds. Empty for any other node, and for null.
std::optional<Clamp> ClampOf(const Editor& editor, const Node* node);

}  // namespace octavo
