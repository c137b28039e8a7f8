// oneDNN's bare u8 × s8 → s32 convolution of one tile shape: no padding, zero point, scale or
// post-op, each of which would cost exactness or a fall to a slow kernel. Thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <dnnl.hpp>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"

namespace octavo::onednn {

class TileConvolution {
 public:
  // For the calling thread's KernelThreads(). Null if oneDNN has no generated kernel for the shape.
  static std::shared_ptr<const TileConvolution> Create(const ProductShape& tile);

  TileConvolution(const dnnl::convolution_forward::primitive_desc& descriptor,
                  dnnl::memory::desc rows);

  const std::string& name() const { return name_; }
  const dnnl::memory::desc& packed_layout() const { return packed_; }
  // Whether the layout has channels 2i and 2i + 1 side by side, where one instruction adds them.
  bool pairs_neighbours() const { return pairs_neighbours_; }

  // From [tap, input of the group, channel].
  AlignedBuffer Pack(const int8_t* rows) const;

  void Run(const uint8_t* input, const AlignedBuffer& packed, int32_t* sums) const;

 private:
  // Input, weights, sums and scratchpad. Making them costs as much as a small tile's products.
  using Arguments = std::array<dnnl::memory, 4>;

  Arguments TakeArguments() const;

  dnnl::convolution_forward primitive_;
  std::string name_;
  dnnl::memory::desc rows_;
  dnnl::memory::desc input_;
  dnnl::memory::desc packed_;
  dnnl::memory::desc sums_;
  dnnl::memory::desc scratchpad_;
  bool pairs_neighbours_;

  mutable std::mutex mutex_;
  mutable std::vector<Arguments> spare_arguments_;
};

}  // namespace octavo::onednn
