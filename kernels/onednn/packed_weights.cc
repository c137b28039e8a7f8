#include "kernels/onednn/packed_weights.h"

#include <utility>

#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/depthwise_dots.h"
#include "kernels/cpu/depthwise_nibbles.h"
#include "kernels/cpu/dot_product.h"
#include "kernels/cpu/wide_product.h"
#include "kernels/cpu/winograd.h"
#include "kernels/onednn/tile_convolution.h"

namespace octavo::onednn {

struct PackedWeights::Layout {
  dnnl::memory::desc description;
  AlignedBuffer bytes;
};

PackedWeights::PackedWeights(const ProductShape& shape, Tensor values,
                             std::span<const int32_t> zero_points)
    : rows_(cpu::MakeWeightRows(shape, {values.type(), values.data(), zero_points})) {
  if (rows_.rows == values.data<int8_t>()) values_ = std::move(values);
}

PackedWeights::~PackedWeights() = default;

const AlignedBuffer& PackedWeights::For(const TileConvolution& convolution) const {
  const std::scoped_lock lock(mutex_);
  for (const Layout& layout : layouts_) {
    if (layout.description == convolution.packed_layout()) return layout.bytes;
  }
  return layouts_.emplace_back(convolution.packed_layout(), convolution.Pack(rows_.rows)).bytes;
}

const AlignedBuffer& PackedWeights::ForWide(const ProductShape& tile) const {
  const std::scoped_lock lock(mutex_);
  AlignedBuffer& wide = tile.window.taps() == 1 ? wide_matrix_ : wide_window_;
  if (wide.data() == nullptr) wide = cpu::PackWide(tile, rows_.rows);
  return wide;
}

const AlignedBuffer& PackedWeights::ForDepthwise(const ProductShape& tile) const {
  const std::scoped_lock lock(mutex_);
  if (depthwise_.data() == nullptr) {
    depthwise_ = cpu::SuitsNibbles(tile, rows_) ? cpu::PackNibbles(tile, rows_.rows)
                                                : cpu::PackDepthwise(tile, rows_);
  }
  return depthwise_;
}

const AlignedBuffer& PackedWeights::ForDots(const ProductShape& tile) const {
  const std::scoped_lock lock(mutex_);
  if (dots_.data() == nullptr) {
    dots_ = (tile.IsDepthwise() ? cpu::PackDepthwiseDots : cpu::PackDots)(tile, rows_.rows);
  }
  return dots_;
}

const AlignedBuffer& PackedWeights::ForWinograd(const ProductShape& tile) const {
  const std::scoped_lock lock(mutex_);
  if (winograd_.data() == nullptr) winograd_ = cpu::PackWinograd(tile, rows_.rows);
  return winograd_;
}

const cpu::QuadWeights* PackedWeights::ForQuads(const ProductShape& tile) const {
  std::call_once(quads_tried_, [&] { quads_ = cpu::PackQuads(tile, rows_.rows); });
  return quads_ ? &*quads_ : nullptr;
}

}  // namespace octavo::onednn
