// A checked UniformQuantization. It borrows from the message.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/rescale.h"
#include "server/operators/operation_builder.h"

namespace octavo {

struct Uniform {
  std::string field;
  std::span<const float> scales;
  std::span<const int32_t> zero_points;
  int axis = -1;
  // How many of the tensor's axes follow `axis`.
  int axes_after = 0;
  // The clamp of a result.
  int32_t min = 0;
  int32_t max = 0;

  // For a tensor of this rank. Only a result has its bounds read.
  static absl::StatusOr<Uniform> Read(const v1::UniformQuantization& message,
                                      std::string_view field, int rank,
                                      std::optional<DataType> result_type = std::nullopt);

  bool per_axis() const { return axis >= 0; }
  size_t size() const { return scales.size(); }
  float scale(size_t channel) const { return scales[size() == 1 ? 0 : channel]; }
  int32_t zero_point(size_t channel) const { return zero_points[size() == 1 ? 0 : channel]; }

  // Requires one scale for each index along the axis of `tensor` or, given `other`, of the shape
  // that the two broadcast to.
  absl::Status RequireFit(OperationBuilder& builder, Symbol& tensor,
                          const Symbols& other = {}) const;
};

// The rules that multiply by factor * from.scale / to.scale after taking off from's zero points.
// They add no zero point, and only saturate. Refuses quantizations that do not line up.
absl::StatusOr<std::vector<cpu::RescaleRule>> ScaleRules(const Uniform& from, const Uniform& to,
                                                         double factor = 1);

// Follows each rule by the zero point and clamp of `result`.
void FinishRules(const Uniform& result, std::vector<cpu::RescaleRule>& rules);

}  // namespace octavo
