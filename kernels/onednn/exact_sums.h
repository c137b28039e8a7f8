// Chooses, tile by tile, the fastest way to sums that are exact. The choice may depend on the data,
// and on the rest of a batch, because every way gives the same sums. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "kernels/cpu/bands.h"
#include "kernels/onednn/packed_weights.h"
#include "kernels/product.h"

namespace octavo::onednn {

enum class SumMethod : uint8_t {
  kFastest,
  // Whatever the number of outliers, and for depthwise too, wherever oneDNN has a kernel.
  kOneDnn,
  // Our own kernels, whose weights are much quicker to pack.
  kInt16,
  // These four wherever they can run, even if they are slow.
  kWinograd,
  kQuads,
  kDots,
  kSparseRow,
};

// Positions [begin, end) of a tile, whole batch entries unless it is the only one.
struct Segment {
  int64_t begin;
  int64_t end;
  // As an unsigned byte, like the tile.
  uint8_t zero_point;
  float input_scale;
  // Set by ExactSums: the sums lack floor * WeightRows::row_sums.
  uint8_t floor = 0;
};

struct SumDescription {
  std::string implementation;
  std::string exactness;
};

// For measuring what exactness costs, and nothing else: from here on, sums may be WRONG without
// VNNI. Call it before other threads run kernels.
void TurnOffCorrections();

class ExactSums {
 public:
  explicit ExactSums(SumMethod method);

  // `weights` is null if they are not known yet.
  cpu::BandRule RuleFor(const ProductShape& shape, const PackedWeights* weights) const;

  // Writes Σ input * (weight - zero point), modulo 2^32, as [position, channel].
  void Compute(const ProductShape& tile, const uint8_t* input, const PackedWeights& weights,
               std::span<Segment> segments, int32_t* sums) const;

  // What Compute does with ordinary data. Builds the primitive, and packs any `weights` for it.
  SumDescription Prepare(const ProductShape& tile, const PackedWeights* weights) const;

 private:
  struct Primitive {
    int threads;
    int64_t batch;
    std::array<WindowAxis, 3> axes;
    std::shared_ptr<const TileConvolution> convolution;
  };

  // All but the weights' zero points, for any product that has no depthwise kernel of our own.
  void Multiply(const ProductShape& tile, const uint8_t* input, const PackedWeights& weights,
                std::span<Segment> segments, int32_t* sums) const;
  bool UsesDots(const ProductShape& shape, const PackedWeights* weights) const;
  bool UsesOwnDepthwise(const ProductShape& tile, const PackedWeights* weights) const;
  bool UsesWinograd(const ProductShape& shape, const PackedWeights* weights) const;
  bool TrySparseRow(const ProductShape& tile, const uint8_t* input, const PackedWeights& weights,
                    std::span<Segment> segments, int32_t* sums) const;
  // Null unless that kernel is to be tried first.
  const cpu::QuadWeights* FindQuads(const ProductShape& tile, const PackedWeights* weights) const;
  bool TryQuads(const ProductShape& tile, const uint8_t* input, const PackedWeights& weights,
                std::span<Segment> segments, int32_t* sums) const;
  // Null if our own kernel is to run.
  std::shared_ptr<const TileConvolution> FindPrimitive(const ProductShape& tile) const;
  bool TryOneDnn(const ProductShape& tile, const uint8_t* input, const PackedWeights& weights,
                 std::span<Segment> segments, int32_t* sums) const;

  SumMethod method_;
  mutable std::mutex mutex_;
  // Oldest first. Each batch size brings up to two tile shapes.
  mutable std::vector<Primitive> primitives_;
};

}  // namespace octavo::onednn
