// oneDNN's bare u8 × s8 → s32 convolution of one tile shape: no padding, zero point, scale or
// post-op, each of which would cost exactness or a fall to a slow kernel. Thread-safe, with no
// lock.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/aligned_buffer.h"
#include "kernels/product.h"
#include "kernels/workspace.h"

namespace octavo::onednn {

class TileConvolution {
 public:
  // For the calling thread's KernelThreads(). Null if oneDNN has no generated kernel for the shape.
  static std::unique_ptr<const TileConvolution> Create(const ProductShape& tile);

  virtual ~TileConvolution() = default;

  virtual const std::string& name() const = 0;
  // Whether the layout has channels 2i and 2i + 1 side by side, where one instruction adds them.
  virtual bool pairs_neighbours() const = 0;

  // From [tap, input of the group, channel].
  virtual AlignedBuffer Pack(const int8_t* rows) const = 0;
  // Whether each can run on what the other packs.
  virtual bool PacksLike(const TileConvolution& other) const = 0;

  virtual void Run(const uint8_t* input, const AlignedBuffer& packed, int32_t* sums,
                   Workspace& workspace) const = 0;
};

}  // namespace octavo::onednn
