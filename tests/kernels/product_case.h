// An integer product with operands of its own, to run on the real kernel and on the reference.
#pragma once

#include <vector>

#include "kernels/onednn/integer_product.h"
#include "tests/support/random.h"

namespace octavo::testing {

struct ProductCase {
  // Random input, weights and zero points, and plain int32 sums.
  ProductCase(Random& random, const ProductShape& shape);

  absl::StatusOr<Tensor> Run(onednn::SumMethod method = onednn::SumMethod::kFastest) const;
  absl::StatusOr<Tensor> Reference() const;
  ProductOperands OperandsFor(Tensor& output) const;

  ProductShape shape;
  Tensor input;
  Tensor weights;
  std::vector<uint8_t> input_zero_points;
  std::vector<int32_t> weight_zero_points;
  std::vector<int32_t> integer_bias;
  std::vector<float> input_scales;
  std::vector<float> scales;
  std::vector<float> bias;
  std::optional<Tensor> residual;
  Epilogue epilogue;
};

ProductShape MatrixShape(int64_t rows, int64_t depth, int64_t columns);

// A square image, padded to keep its size.
ProductShape ImageShape(int64_t size, int64_t inputs, int64_t outputs, int64_t kernel,
                        int64_t stride = 1, int64_t groups = 1);

// A matrix product or any kind of convolution, with sizes on either side of the vector widths.
ProductShape RandomShape(Random& random);

Quantization RandomFormat(Random& random, float scale);

}  // namespace octavo::testing
