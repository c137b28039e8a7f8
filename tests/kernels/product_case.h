// An integer product with operands of its own, to run on the real kernel and on the reference.
#pragma once

#include <atomic>
#include <vector>

#include "kernels/product/integer_product.h"
#include "tests/support/random.h"

namespace octavo::testing {

struct ProductCase {
  // Random input, weights and zero points, and plain int32 sums.
  ProductCase(Random& random, const ProductShape& shape);

  absl::StatusOr<Tensor> Run(const product::SumKernel* forced = nullptr) const;
  absl::StatusOr<Tensor> Reference() const;

  Tensor Output() const;
  product::Part PartFor(Tensor& output) const;
  product::PackedWeights Pack(const product::SumKernel* forced = nullptr) const;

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
  const Stop* stop = nullptr;
};

class StopAtPoll final : public Stop {
 public:
  explicit StopAtPoll(int poll) : last_(poll) {}

  absl::Status Check() const override {
    return ++polls_ < last_ ? absl::OkStatus() : absl::CancelledError();
  }
  int polls() const { return polls_; }

 private:
  int last_;
  mutable std::atomic<int> polls_ = 0;
};

ProductShape MatrixShape(int64_t rows, int64_t depth, int64_t columns);

// A square image, padded to keep its size.
ProductShape ImageShape(int64_t size, int64_t inputs, int64_t outputs, int64_t kernel,
                        int64_t stride = 1, int64_t groups = 1);

// A matrix product or any kind of convolution, with sizes on either side of the vector widths.
ProductShape RandomShape(Random& random);

Quantization RandomFormat(Random& random, float scale);

}  // namespace octavo::testing
