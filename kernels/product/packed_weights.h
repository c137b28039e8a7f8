// One product's weights, with the rows of the table that are candidates for them. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/product.h"
#include "kernels/product/sum_kernel.h"
#include "kernels/product/weight_rows.h"
#include "kernels/tensor.h"

namespace octavo::product {

struct KernelChoice {
  // Goes before the table wherever it can sum, however slowly. For tests and measurements.
  const SumKernel* forced = nullptr;
  // The most that the weights will repay.
  SetUp max_set_up = SetUp::kCodeGeneration;
  // The one candidate, if there is to be no other.
  const SumKernel* only = nullptr;

  bool operator==(const KernelChoice&) const = default;
};

// The kernels that can sum one form of a product's tiles, best first.
class Candidates {
 public:
  // `rows` outlives this.
  Candidates(const ProductShape& form, const WeightRows& rows, const KernelChoice& choice);

  // The number of the first that gains on `shape`, packed if it was not yet.
  size_t Choose(const ProductShape& shape) const;
  const SumKernel& operator[](size_t index) const { return *list_[index].kernel; }

  // Writes Σ (input - floor) * row - input * weight zero point, with the first candidate from
  // `chosen` on that takes the tile.
  void Sum(size_t chosen, Tile tile) const;
  // The first from `chosen` on that is meant for ordinary data, packed if it was not yet.
  size_t Usual(size_t chosen) const;
  // Does ahead of time what Sum would with ordinary data, and describes it.
  Description Prepare(size_t chosen, const ProductShape& tile) const;

  // Packs the weights for a candidate if they were not yet. Null if it refuses them.
  const PackedKernel* Packed(size_t index) const;

 private:
  // A packed form is as large as the weights, so one that only unusual data or sizes call for is
  // made when they first come.
  struct Candidate {
    const SumKernel* kernel = nullptr;
    mutable std::once_flag is_packed;
    mutable PackedKernelPtr packed;
  };

  ProductShape form_;
  const WeightRows& rows_;
  const SumKernel* forced_;
  std::vector<Candidate> list_;
};

class PackedWeights {
 public:
  // `values` is [tap, input of the group, channel], of either 8-bit type. They serve any shape with
  // the same kernel, strides, dilations, groups and channels.
  PackedWeights(const ProductShape& shape, Tensor values, std::span<const int32_t> zero_points,
                const KernelChoice& choice = {});

  // A matrix that is kept only as one kernel packs it. Null if none can stand alone with it here.
  static std::unique_ptr<const PackedWeights> InOneForm(const Tensor& matrix,
                                                        std::span<const int32_t> zero_points);
  const void* only_form() const { return in_place_.Packed(0)->weights(); }

  const WeightRows& rows() const { return rows_; }
  const Candidates& candidates(bool unfolded) const { return unfolded ? unfolded_ : in_place_; }

 private:
  WeightRows rows_;
  // Kept only if the rows are its own bytes.
  Tensor values_;
  Candidates in_place_;
  Candidates unfolded_;
};

Description Describe(const SumKernel& kernel, const WeightRows& rows);

// The kernel that ordinary weights would get, for those that are not known yet.
Description DescribeLikelyKernel(const ProductShape& shape, const KernelChoice& choice);

}  // namespace octavo::product
