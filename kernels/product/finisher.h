// Turns the sums of one thread's tiles into outputs, each segment under its own part's zero point,
// scales, biases and epilogue.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "kernels/product/integer_product.h"
#include "kernels/product/requantize.h"
#include "kernels/product/sum_kernel.h"

namespace octavo::product {

// Where a segment belongs.
struct Place {
  const Part* part;
  int64_t first_position;
  float input_scale;
};

class Finisher {
 public:
  Finisher(const WeightRows& rows, Scratch& scratch)
      : rows_(rows), terms_(MakeChannelTerms(std::ssize(rows.row_sums), scratch)) {}

  // Fails if a bias takes a sum out of int32.
  absl::Status Finish(int32_t* sums, std::span<const Segment> segments,
                      std::span<const Place> places);

 private:
  // One that might take a sum out of int32.
  struct LargeBias {
    int64_t channel;
    int32_t value;
  };

  void SetTerms(const Segment& segment, const Place& place, int64_t tile_positions);
  void FindLargeBiases();
  bool IsScaled() const;
  absl::Status CheckBias(const Stretch& stretch) const;
  void Flush();

  const WeightRows& rows_;
  ChannelTerms terms_;
  // What the terms were last set for.
  const Part* part_ = nullptr;
  float input_scale_ = 1;
  Segment segment_ = {};
  std::vector<LargeBias> large_biases_;
  // Those under the current terms. They go together, as one row takes less than setting up for it.
  absl::InlinedVector<Stretch, 32> pending_;
};

}  // namespace octavo::product
