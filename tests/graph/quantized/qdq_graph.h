// Builds graphs the way quantizers write them.
#pragma once

#include <string>
#include <vector>

#include "kernels/quantization.h"
#include "tests/support/graphs.h"
#include "tests/support/random.h"

namespace octavo::testing {

struct QdqGraph : TestGraph {
  explicit QdqGraph(uint32_t seed) : random(seed) {}

  // Covering a few units on each side of zero.
  Quantization RandomFormat();
  ValueId Real(const Shape& shape) {
    return Input(random.Uniform({DataType::kFloat32, shape}, -2, 2));
  }
  ValueId Floats(const Shape& shape) {
    return Constant(random.Uniform({DataType::kFloat32, shape}, -1, 1));
  }

  ValueId Quantize(ValueId value, const Quantization& format);
  ValueId Dequantize(ValueId value, const Quantization& format);
  // Quantize, then dequantize.
  ValueId Round(ValueId value, const Quantization& format) {
    return Dequantize(Quantize(value, format), format);
  }
  ValueId Round(ValueId value) { return Round(value, RandomFormat()); }
  // An 8-bit request input, dequantized.
  ValueId Bytes(const Shape& shape);
  // Dequantized int8 constants with a scale per index of `axis`, which keep a sum near one unit.
  ValueId Weights(const Shape& shape, int64_t axis);
  // As onnxruntime's dynamic quantization spells a linear layer.
  ValueId DynamicLinear(ValueId input, int64_t depth, int64_t columns);

  Random random;
  // Quantizers give all of a model's activations one type.
  DataType type = random.Pick({DataType::kUint8, DataType::kInt8});
};

using Names = std::vector<std::string>;

// The graph's only output with the passes on is within `tolerance` of that with them off, and for
// an 8-bit output nearly always equal to it.
::testing::AssertionResult FusesFaithfully(const TestGraph& graph, double tolerance);

}  // namespace octavo::testing
