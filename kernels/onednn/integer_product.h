// The exact integer convolution and matrix product. Band by band it gathers a tile of input, gets
// its sums from ExactSums, corrects them and applies the epilogue, all within the cache.
// Thread-safe; each thread keeps its own working memory.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/epilogue.h"
#include "kernels/onednn/exact_sums.h"
#include "kernels/onednn/packed_weights.h"
#include "kernels/product.h"

namespace octavo::onednn {

class IntegerProduct {
 public:
  // The output is not empty.
  IntegerProduct(const ProductShape& shape, Epilogue epilogue,
                 SumMethod method = SumMethod::kFastest)
      : shape_(shape), epilogue_(std::move(epilogue)), sums_(method) {}

  const ProductShape& shape() const { return shape_; }

  // Does ahead of time what the first Run would. `weights` is null if they are not known yet.
  absl::StatusOr<SumDescription> Prepare(const PackedWeights* weights) const;

  // The operands hold `copies` times the shape's batch. Fails if a sum leaves int32.
  absl::Status Run(const PackedWeights& weights, const ProductOperands& operands,
                   int64_t copies = 1) const;

 private:
  ProductShape shape_;
  Epilogue epilogue_;
  ExactSums sums_;
};

}  // namespace octavo::onednn
