// One product's weights, in each layout that a kernel has asked for so far. Thread-safe.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "kernels/aligned_buffer.h"
#include "kernels/cpu/quad_product.h"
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
  const AlignedBuffer& ForDots(const ProductShape& tile) const;
  const AlignedBuffer& ForWinograd(const ProductShape& tile) const;
  // Null if the weights do not suit.
  const cpu::QuadWeights* ForQuads(const ProductShape& tile) const;

 private:
  struct Layout;

  cpu::WeightRows rows_;
  // Kept only if the rows are its own bytes.
  Tensor values_;

  mutable std::mutex mutex_;
  mutable std::list<Layout> layouts_;
  // For tiles that are unfolded and for those that are not, which can vary with the image size.
  mutable AlignedBuffer wide_matrix_;
  mutable AlignedBuffer wide_window_;
  mutable AlignedBuffer depthwise_;
  mutable AlignedBuffer dots_;
  mutable AlignedBuffer winograd_;
  mutable std::once_flag quads_tried_;
  mutable std::optional<cpu::QuadWeights> quads_;
};

}  // namespace octavo::onednn
