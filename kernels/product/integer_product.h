// The exact integer convolution and matrix product. Band by band it gathers a tile of input, has a
// row of the table sum it, and corrects the sums and applies the epilogue while they are in cache.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "kernels/epilogue.h"
#include "kernels/product.h"
#include "kernels/product/packed_weights.h"
#include "kernels/workspace.h"

namespace octavo::product {

// One request's product. Its output is not empty.
struct Part {
  const ProductShape* shape;
  const Epilogue* epilogue;
  ProductOperands operands;
};

// The kernel that `shape` gets with ordinary data, or null if its sums need int64. It packs the
// weights the first time that a kernel is chosen, and otherwise takes a fraction of a microsecond.
absl::StatusOr<const SumKernel*> ChooseKernel(const PackedWeights& weights,
                                              const ProductShape& shape);

// Does all that the first Run of `shape` otherwise would, generating code too, and describes it.
absl::StatusOr<Description> Prepare(const PackedWeights& weights, const ProductShape& shape);

// Gives each part the bytes that it would get alone. Parts share bands, with no padding, if they
// are matrices, equal images, or small images that are unfolded; others run one after another.
//
// Fails if a sum leaves int32, if the workspace is too small, or once every part is stopped. Until
// then it only skips what is left of the stopped ones.
absl::Status Run(const PackedWeights& weights, std::span<const Part> parts, Workspace& workspace);

}  // namespace octavo::product
