// Writes operators on real values in the forms that quantizers give them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "tests/generators/models/model_builder.h"

namespace octavo::testing {

enum class Form : uint8_t {
  // Dequantize, a float operator, quantize.
  kQdq,
  // QLinearConv and its kin.
  kOperator,
  // ConvInteger or MatMulInteger, mostly after DynamicQuantizeLinear.
  kDynamic,
  kFloat,
};

// A convolution, or a product with a matrix, a vector or a stack of matrices.
struct Product {
  Shape weights;
  // Empty unless it is a convolution.
  std::optional<AttributeMap> conv;
  // The rest decides the bytes of the weights and their parameters, whatever their shape.
  int64_t seed = 0;
  DataType type = DataType::kInt8;
  bool symmetric = true;
  bool per_channel = false;
};

class Quantizer {
 public:
  // Its operators are written in `form`, which may change between them.
  Form form = Form::kQdq;

  Quantizer(Choices& choices, ModelBuilder& builder);

  // For real constants and inputs, from -limit to limit.
  Fill Reals(double limit);

  // An input of 8-bit values, dequantized.
  Id QuantizedInput(const Shape& sizes);
  // The integers behind a dequantized value, or the value itself.
  Id Stored(Id x) const;

  Id Multiply(Id x, const Product& product);
  // Any operator whose first `data` inputs are real values.
  Id Apply(const std::string& type, Ids inputs, const AttributeMap& attributes = {},
           size_t data = 1);

 private:
  struct Quantized {
    Id bytes;
    Id scale;
    Id zero_point;
    float step;
  };
  struct Weights;

  float Step(double wanted);
  // A scale and zero point for about that range, or for a part of it.
  Quantized Calibrate(Interval range);
  Quantized Quantize(Id x, Quantized format);
  // Mostly the integers that `x` came from, if there are any.
  Quantized Quantize(Id x);
  Id Dequantize(const Quantized& x);
  Id MaybeRequantize(Id x);

  Id Parameter(DataType type, const Shape& shape, const Fill& fill);
  Weights MakeWeights(const Product& product, bool transposed);
  Id IntegerBias(const Product& product);
  Id RealBias(const Product& product);
  Id FloatProduct(Id x, Id weights, Id bias, const Product& product, const AttributeMap* gemm);
  Id QdqProduct(Id x, const Product& product, const AttributeMap* gemm);
  Id OperatorProduct(Id x, const Product& product, const AttributeMap* gemm);
  Id DynamicProduct(Id x, const Product& product);

  Choices& choices_;
  ModelBuilder& builder_;
  // Whether scales are powers of two, and real numbers short, so that float32 is exact.
  bool dyadic_;
  std::map<Id, Quantized> sources_;
  // The first output of the DynamicQuantizeLinear that reads each value.
  std::map<Id, Id> dynamic_;
};

}  // namespace octavo::testing
