// TensorFlow's fixed-point change of scale, bit for bit.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace octavo::cpu {

// clamp(round((x - zero_point) * multiplier / 2^shift) + offset, min, max), with ties rounded up.
// The default changes nothing.
struct RescaleRule {
  int32_t zero_point = 0;
  int32_t multiplier = 1 << 30;
  int32_t shift = 30;
  int64_t offset = 0;
  int32_t min = std::numeric_limits<int32_t>::min();
  int32_t max = std::numeric_limits<int32_t>::max();

  // Multiplies x - zero_point by a positive `factor`, kept to 31 bits, and saturates to int32.
  static RescaleRule Scale(double factor, int32_t zero_point);

  bool multiplies() const { return shift > 30 || multiplier != 1 << shift; }
  // This rule, then adding `addend` and clamping, as one. Needs next_min <= next_max.
  RescaleRule Then(int64_t addend, int32_t next_min, int32_t next_max) const;
};

// One rule for all channels or one for each, in the form that the vector loop reads.
class RescaleStage {
 public:
  explicit RescaleStage(std::vector<RescaleRule> rules);

  std::span<const RescaleRule> rules() const { return rules_; }
  const RescaleRule& rule(size_t channel) const { return rules_[rules_.size() == 1 ? 0 : channel]; }

  // The elements belong to channels `channel`, `channel` + 1 and so on if `channel_advances`, and
  // otherwise all to `channel`. `addend` is null or is added before the clamp. `output` may be
  // `input`.
  void Apply(const int32_t* input, const int32_t* addend, int64_t count, int64_t channel,
             bool channel_advances, int32_t* output) const;

 private:
  std::vector<RescaleRule> rules_;
  std::vector<int64_t> table_;
  int64_t row_length_;
};

}  // namespace octavo::cpu
