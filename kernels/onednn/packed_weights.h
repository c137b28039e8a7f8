// One product's weights, in each layout that a kernel has asked for so far. Thread-safe.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "kernels/aligned_buffer.h"
#include "kernels/cpu/weight_rows.h"
#include "kernels/product.h"
#include "kernels/tensor.h"

namespace octavo::onednn {

class TileConvolution;

class PackedWeights {
 public:
  // `values` is [tap, input of the group, channel], of either 8-bit type. They serve any shape with
  // the same kernel, strides, dilations, groups and channels.
  PackedWeights(const ProductShape& shape, Tensor values, std::span<const int32_t> zero_points);
  ~PackedWeights();

  const cpu::WeightRows& rows() const { return rows_; }

  const AlignedBuffer& For(const TileConvolution& convolution) const;
  const AlignedBuffer& ForWide(const ProductShape& tile) const;
  const AlignedBuffer& ForDepthwise(const ProductShape& tile) const;
  const AlignedBuffer& ForWinograd(const ProductShape& tile) const;

 private:
  struct Layout;

  cpu::WeightRows rows_;
  // Kept only if the rows are its own bytes.
  Tensor values_;

  mutable std::mutex mutex_;
  mutable std::list<Layout> layouts_;
  mutable AlignedBuffer wide_;
  mutable AlignedBuffer depthwise_;
  mutable AlignedBuffer winograd_;
};

}  // namespace octavo::onednn
