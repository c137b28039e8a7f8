// A stand-in for a row of the table, which counts the tiles that the row takes and passes on.
#pragma once

#include <atomic>

#include "kernels/product/sum_kernel.h"

namespace octavo::testing {

// One at a time, since a row has plain functions and no state.
class KernelSpy {
 public:
  explicit KernelSpy(const product::SumKernel& kernel);

  // To force in place of the real row.
  const product::SumKernel* row() const { return &row_; }

  std::atomic<int> taken = 0;
  std::atomic<int> passed_on = 0;
  // The most positions in a tile that it took, on one thread.
  std::atomic<int64_t> largest_tile = 0;
  std::atomic<bool> refused_weights = false;

 private:
  static product::PackedKernelPtr Pack(const ProductShape& shape, const product::WeightRows& rows);

  const product::SumKernel& real_;
  product::SumKernel row_;
};

}  // namespace octavo::testing
